#include "plan/placement.h"

#include <algorithm>

#include "graph/permutation.h"
#include "graph/query.h"
#include "graph/slice_view.h"

namespace strop {
namespace {

bool only_moves(const Node& node) {
  return is_view(node.op) || node.as<op::Concat>() != nullptr;
}

/// The output of a view operator, as a layout over its input.
std::optional<Layout> view_of(const Node& node, const Layout& input) {
  const Shape shape = to_shape(node.output()->shape);
  if (const auto* transpose = node.as<op::Transpose>()) {
    return input.transposed(transpose->permutation);
  }
  if (const auto* slice = node.as<op::Slice>()) {
    const SliceView view = view_of_slice(*slice, input.strides);
    return Layout{input.buffer, input.offset + view.offset, shape, view.strides};
  }
  if (node.as<op::Expand>() != nullptr) {
    return Layout{input.buffer, input.offset, shape, broadcast_strides(input.shape, input.strides, shape)};
  }
  return input.reshaped(shape);
}

/// Where the input of a Reshape or Transpose must lie for its output to lie at `output`.
std::optional<Layout> source_of(const Node& node, const Layout& output) {
  if (const auto* transpose = node.as<op::Transpose>()) {
    return output.transposed(inverse(transpose->permutation));
  }
  if (node.as<op::Reshape>() != nullptr) {
    return output.reshaped(to_shape(node.inputs[0]->shape));
  }
  return std::nullopt;
}

/// The share of each of a Concat's inputs in its output.
std::vector<Layout> parts_of(const Node& concat, Layout whole) {
  const int axis = concat.as<op::Concat>()->axis;
  std::vector<Layout> parts;
  for (const Value* input : concat.inputs) {
    whole.shape[axis] = input->shape[axis].value();
    parts.push_back(whole);
    whole.offset += whole.shape[axis] * whole.strides[axis];
  }
  return parts;
}

class Placer {
 public:
  Placer(const Graph& graph, const AccessOf& access_of) : graph_(graph), access_of_(access_of) {}

  Placement run() {
    place_ports();
    const std::vector<Node*> nodes = graph_.nodes();
    std::for_each(nodes.rbegin(), nodes.rend(), [&](const Node* node) { offer_home_to_inputs(*node); });
    for (const Node* node : nodes) {
      settle(*node);
    }
    Placed delivery;
    for (const auto& [value, port] : exports_) {
      copy_if_apart(*value, layout_of(*value), port, delivery);
    }
    if (!delivery.copies.empty()) {
      result_.work.push_back(std::move(delivery));
    }
    return std::move(result_);
  }

 private:
  Layout new_buffer(const Value& value, Buffer::Kind kind) {
    const Shape shape = to_shape(value.shape);
    result_.buffers.push_back({kind, static_cast<std::size_t>(element_count(shape)) * size_of(value.dtype),
                               value.constant.value_or(Tensor()), value.dtype});
    return Layout::dense(static_cast<int>(result_.buffers.size()) - 1, shape);
  }

  bool is_placed(const Value& value) const { return result_.layouts[&value].has_value(); }

  /// The value's layout; one that has none yet gets a buffer of its own.
  const Layout& layout_of(const Value& value) {
    if (!is_placed(value)) {
      const Buffer::Kind kind = value.constant ? Buffer::Kind::constant : Buffer::Kind::temporary;
      result_.layouts[&value] = new_buffer(value, kind);
    }
    return result_.layout_of(&value);
  }

  void place_ports() {
    const auto take = [&](const Value* value) {
      result_.layouts[value] = new_buffer(*value, Buffer::Kind::input);
    };
    const auto give = [&](const Value* value) {
      exports_.emplace_back(value, new_buffer(*value, Buffer::Kind::output));
      offer(*value, exports_.back().second);
    };
    std::ranges::for_each(graph_.inputs(), take, &Port::value);
    std::ranges::for_each(graph_.states(), take, &State::current);
    std::ranges::for_each(graph_.outputs(), give, &Port::value);
    std::ranges::for_each(graph_.states(), give, &State::next);
  }

  /// Moves count as able to read anything, since at worst they copy.
  bool users_can_read(const Value& value, const Layout& layout) const {
    return std::ranges::all_of(value.users, [&](const Node* user) {
      return only_moves(*user) || permits(access_of_(*user), layout);
    });
  }

  bool producer_can_write(const Value& value, const Layout& layout) const {
    const Node& producer = *value.producer;
    if (producer.as<op::Reshape>() != nullptr) {
      return source_of(producer, layout).has_value();
    }
    return only_moves(producer) || permits(access_of_(producer), layout);
  }

  /// Has the value computed at `home`, if it is free to move and everything that touches it agrees.
  void offer(const Value& value, const Layout& home) {
    if (value.producer != nullptr && !is_placed(value) && producer_can_write(value, home) &&
        users_can_read(value, home)) {
      result_.layouts[&value] = home;
    }
  }

  /// The layout of a Concat whose parts already lie side by side in a wider one.
  std::optional<Layout> join_in_place(const Node& concat) const {
    if (!std::ranges::all_of(concat.inputs, [&](const Value* part) { return is_placed(*part); })) {
      return std::nullopt;
    }
    Layout whole = result_.layout_of(concat.inputs[0]);
    whole.shape = to_shape(concat.output()->shape);
    const bool adjacent = std::ranges::equal(parts_of(concat, whole), concat.inputs,
                                             [&](const Layout& share, const Value* part) {
                                               return share.coincides_with(result_.layout_of(part));
                                             });
    return adjacent ? std::optional(whole) : std::nullopt;
  }

  /// Whether a Transpose would end as a copy, here or at the Reshape that follows it.
  bool would_be_copied(const Node& transpose) const {
    const Value& output = *transpose.output();
    const Layout view = *view_of(transpose, Layout::dense(0, to_shape(transpose.inputs[0]->shape)));
    return !users_can_read(output, view) || std::ranges::any_of(output.users, [&](const Node* user) {
      return is_view(user->op) && !view_of(*user, view);
    });
  }

  void offer_home_to_inputs(const Node& node) {
    const Value& output = *node.output();
    if (node.as<op::Concat>() != nullptr) {
      if (const std::optional<Layout> whole = join_in_place(node)) {
        offer(output, *whole);
      }
      const std::vector<Layout> parts = parts_of(node, layout_of(output));
      for (std::size_t i = 0; i < parts.size(); ++i) {
        offer(*node.inputs[i], parts[i]);
      }
    } else if (is_view(node.op) &&
               (is_placed(output) || (node.as<op::Transpose>() != nullptr && would_be_copied(node)))) {
      if (const std::optional<Layout> source = source_of(node, layout_of(output))) {
        offer(*node.inputs[0], *source);
      }
    }
  }

  static void copy_if_apart(const Value& value, const Layout& from, const Layout& to, Placed& placed) {
    if (element_count(from.shape) > 0 && !from.coincides_with(to)) {
      placed.copies.push_back({value.dtype, from, to});
    }
  }

  void settle_view(const Node& node, Placed& placed) {
    const Value& output = *node.output();
    const Layout input = layout_of(*node.inputs[0]);
    const std::optional<Layout> view = view_of(node, input);
    if (!view) {
      copy_if_apart(output, input, *source_of(node, layout_of(output)), placed);
    } else if (!is_placed(output) && users_can_read(output, *view)) {
      result_.layouts[&output] = *view;
    } else {
      copy_if_apart(output, *view, layout_of(output), placed);
    }
  }

  void settle(const Node& node) {
    Placed placed = {&node, {}};
    if (is_view(node.op)) {
      settle_view(node, placed);
    } else if (node.as<op::Concat>() != nullptr) {
      const std::vector<Layout> parts = parts_of(node, layout_of(*node.output()));
      for (std::size_t i = 0; i < parts.size(); ++i) {
        copy_if_apart(*node.output(), layout_of(*node.inputs[i]), parts[i], placed);
      }
    } else {
      std::ranges::for_each(node.inputs, [&](const Value* input) { layout_of(*input); });
      std::ranges::for_each(node.outputs, [&](const Value* output) { layout_of(*output); });
    }
    if (!only_moves(node) || !placed.copies.empty()) {
      result_.work.push_back(std::move(placed));
    }
  }

  const Graph& graph_;
  const AccessOf& access_of_;
  std::vector<std::pair<const Value*, Layout>> exports_;
  Placement result_;
};

}  // namespace

Placement place(const Graph& graph, const AccessOf& access_of) {
  return Placer(graph, access_of).run();
}

}  // namespace strop
