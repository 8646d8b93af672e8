#include "import/common/rebatch.h"

#include <algorithm>
#include <numeric>
#include <span>
#include <unordered_map>
#include <utility>

#include "base/error.h"
#include "graph/builder.h"
#include "import/common/movement.h"
#include "reference/evaluate.h"

namespace strop {
namespace {

struct BatchChange {
  std::int64_t from = 1;
  Dim to;
  std::map<std::string, int> input_axes = {};  ///< where the batch lies in each input that has one
};

/// A value of the new graph. The samples lie along `axis`, in equal consecutive runs; without an axis, all
/// samples share the value.
struct Batched {
  Value* value = nullptr;
  std::optional<int> axis = std::nullopt;
};

void require_apart(bool condition) {
  require(condition, "it does not treat the samples alike and apart");
}

/// Copies a graph node by node, following the batch through it.
class Rebatcher {
 public:
  Rebatcher(const Graph& source, BatchChange change)
      : source_(source),
        change_(std::move(change)),
        graph_(source.relative()),
        b_(graph_, reference::evaluate) {}

  Graph run() {
    std::ranges::for_each(source_.inputs(), [&](const Port& input) { add_input(input); });
    std::ranges::for_each(source_.states(), [&](const State& state) { add_state(state); });
    for (const Node* node : source_.nodes()) {
      b_.set_sources(node->sources);
      with_context(fmt::format("node '{}'", node->name()), [&] { add_node(*node); });
    }
    for (const State& state : source_.states()) {
      const Batched current = copy_of(state.current);
      with_context(fmt::format("state '{}'", state.name), [&] {
        graph_.set_next_state(current.value, current.axis ? along(state.next, 0) : shared(state.next));
      });
    }
    for (const Port& output : source_.outputs()) {
      graph_.add_output(output.name, copy_of(output.value).value, output.quantization);
    }
    graph_.remove_unused();
    return std::move(graph_);
  }

 private:
  /// What a node becomes: its operator, its inputs, and where the batch lies in its outputs.
  struct Widened {
    Op op;
    std::vector<Value*> inputs;
    int axis = 0;
  };

  Dim scaled(const Dim& size) const { return floor_div(size, Dim(change_.from)) * change_.to; }

  bool leads_with_batch(const Dims& shape) const { return !shape.empty() && shape[0] == change_.from; }

  void add_input(const Port& input) {
    Type type = input.value->type();
    std::optional<int> axis;
    if (const auto found = change_.input_axes.find(input.name); found != change_.input_axes.end()) {
      axis = found->second;
      type.shape[found->second] = change_.to;
    }
    copies_[input.value] = {graph_.add_input(input.name, std::move(type), input.quantization), axis};
  }

  void add_state(const State& state) {
    if (state.name == kRandomKey || !leads_with_batch(state.current->shape)) {
      copies_[state.current] = {graph_.add_state(state.name, state.initial)};
      return;
    }
    Tensor initial = b_.constant_of(repeat(b_.constant(state.initial), 0), "the initial state");
    copies_[state.current] = {graph_.add_state(state.name, std::move(initial)), 0};
  }

  void add_node(const Node& node) {
    const auto is_batched = [&](const Value* input) { return copy_of(input).axis.has_value(); };
    Widened widened{node.op, {}};
    const bool has_batch = node.as<op::Random>() != nullptr || std::ranges::any_of(node.inputs, is_batched);
    if (has_batch) {
      widened = std::visit([&](const auto& op) { return widen(op, node); }, node.op);
    }
    // A rule lists the inputs that hold the batch, which come first.
    for (const Value* input : std::span(node.inputs).subspan(widened.inputs.size())) {
      widened.inputs.push_back(shared(input));
    }
    const std::vector<Value*> outputs = b_.emit_all(std::move(widened.op), std::move(widened.inputs));
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const bool is_final_state = node.as<op::Recurrent>() != nullptr && i > 0;
      const int axis = is_final_state ? 0 : widened.axis;
      copies_[node.outputs[i]] = {outputs[i], has_batch ? std::optional(axis) : std::nullopt};
    }
  }

  // Values ---------------------------------------------------------------------------------------------

  Batched copy_of(const Value* value) {
    if (value->constant && !copies_.contains(value)) {
      copies_[value] = {b_.constant(*value->constant)};
    }
    return copies_.at(value);
  }

  Value* shared(const Value* value) {
    require_apart(!copy_of(value).axis);
    return copy_of(value).value;
  }

  int axis_of(const Value* value) {
    const std::optional<int> axis = copy_of(value).axis;
    require_apart(axis.has_value());
    return axis.value_or(0);
  }

  /// The batch's axis in the first input that has one, where the inputs align as they do in broadcasting.
  int common_axis(const Node& node) {
    const Value* first = *std::ranges::find_if(
        node.inputs, [&](const Value* input) { return copy_of(input).axis.has_value(); });
    return axis_of(first) + node.output()->rank() - first->rank();
  }

  /// A shared value with one run along `axis` for each sample of the new batch. Those of the old batch must
  /// be seen to be equal.
  Value* repeat(Value* x, int axis) {
    const auto tiled = [&](Value* sample, const Dim& count) {
      Dims repeats(sample->rank(), 1);
      repeats[axis] = count;
      return compose::tile(b_, sample, repeats);
    };
    Value* sample = b_.slice(x, axis, 0, floor_div(x->shape[axis], Dim(change_.from)));
    if (change_.from != 1) {
      require_apart(x->constant.has_value());
      const Tensor actual = b_.constant_of(x, "a constant");
      const Tensor uniform = b_.constant_of(tiled(sample, change_.from), "a constant");
      require_apart(std::ranges::equal(std::span(actual.data(), actual.byte_size()),
                                       std::span(uniform.data(), uniform.byte_size())));
    }
    return tiled(sample, change_.to);
  }

  /// The value with its batch along `axis`.
  Value* along(const Value* value, int axis) { return along(copy_of(value), value->shape, axis); }

  Value* along(const Batched& copy, const Dims& old_shape, int axis) {
    if (!copy.axis) {
      return repeat(copy.value, axis);
    }
    // A batch of one may have been taken for another axis of size 1.
    require_apart(*copy.axis == axis || (old_shape[*copy.axis] == 1 && old_shape[axis] == 1));
    Axes swap(old_shape.size());
    std::iota(swap.begin(), swap.end(), 0);
    std::swap(swap[*copy.axis], swap[axis]);
    return b_.transpose(copy.value, std::move(swap));
  }

  /// The node's inputs, fit to broadcast to a result that has its batch along `axis`.
  std::vector<Value*> broadcasting(const Node& node, int axis) {
    const Dims& result = node.output()->shape;
    std::vector<Value*> inputs;
    for (const Value* input : node.inputs) {
      Batched copy = copy_of(input);
      const int added = node.output()->rank() - input->rank();
      if (!copy.axis && (axis < added || input->shape[axis - added] == 1)) {
        inputs.push_back(copy.value);
        continue;
      }
      std::vector<std::int64_t> new_axes(added);
      std::iota(new_axes.begin(), new_axes.end(), 0);
      copy = {b_.unsqueeze(copy.value, new_axes),
              copy.axis ? std::optional(*copy.axis + added) : std::nullopt};
      Dims old_shape = input->shape;
      old_shape.insert(old_shape.begin(), added, 1);
      require_apart(old_shape[axis] == result[axis]);
      inputs.push_back(along(copy, old_shape, axis));
    }
    return inputs;
  }

  // Rules ----------------------------------------------------------------------------------------------

  /// For an operator whose first input alone holds the batch, which must avoid the axes that it works along.
  Widened avoiding(Op op, const Node& node, const Axes& busy) {
    const int axis = axis_of(node.inputs[0]);
    require_apart(std::ranges::count(busy, axis) == 0);
    return {std::move(op), {copy_of(node.inputs[0]).value}, axis};
  }

  template <class T>
  Widened widen(const T& op, const Node& node) {
    if (holds_any<op::Apply, op::Cast, op::Reinterpret, op::Quantize, op::Dequantize>(node.op)) {
      return {op, broadcasting(node, common_axis(node)), common_axis(node)};
    }
    if (holds_any<op::Conv, op::ConvTranspose, op::IntegerConv, op::Pool>(node.op)) {
      require_apart(axis_of(node.inputs[0]) == 0 || node.inputs[0]->shape[0] == 1);
      return {op, {along(node.inputs[0], 0)}, 0};
    }
    if constexpr (std::is_same_v<T, op::Reduce> || std::is_same_v<T, op::Normalize>) {
      return avoiding(op, node, op.axes);
    } else if constexpr (std::is_same_v<T, op::Softmax> || std::is_same_v<T, op::ArgExtreme> ||
                         std::is_same_v<T, op::Cumulate> || std::is_same_v<T, op::TopK>) {
      return avoiding(op, node, {op.axis});
    } else {
      fail("Strop cannot widen {}", name_of(node.op));
    }
  }

  Widened widen(op::Reshape op, const Node& node) {
    const Dims& shape = node.inputs[0]->shape;
    const Dim before_batch = product(Dims(shape.begin(), shape.begin() + axis_of(node.inputs[0])));
    Dim before = 1;
    for (int axis = 0; axis < std::ssize(op.shape); ++axis) {
      Dim& size = op.shape[axis];
      if (before == before_batch && floor_div(size, Dim(change_.from)) * change_.from == size) {
        size = scaled(size);
        return {std::move(op), {copy_of(node.inputs[0]).value}, axis};
      }
      before = before * size;
    }
    fail("it merges the batch into another axis");
  }

  Widened widen(const op::Transpose& op, const Node& node) {
    Widened result = avoiding(op, node, {});
    result.axis = static_cast<int>(std::ranges::find(op.permutation, result.axis) - op.permutation.begin());
    return result;
  }

  Widened widen(op::Slice op, const Node& node) {
    const int axis = axis_of(node.inputs[0]);
    require_apart(op.sizes[axis] == node.inputs[0]->shape[axis] &&
                  (op.steps[axis] == 1 || op.sizes[axis] == 1));
    op.sizes[axis] = scaled(op.sizes[axis]);
    op.steps[axis] = 1;
    return avoiding(std::move(op), node, {});
  }

  Widened widen(const op::Pad& op, const Node& node) {
    const int axis = axis_of(node.inputs[0]);
    require_apart(op.before[axis] == 0 && op.after[axis] == 0);
    return avoiding(op, node, {});
  }

  Widened widen(op::Expand op, const Node& node) {
    const int axis = common_axis(node);
    op.shape[axis] = scaled(op.shape[axis]);
    return {std::move(op), broadcasting(node, axis), axis};
  }

  Widened widen(op::Resize op, const Node& node) {
    const int axis = axis_of(node.inputs[0]);
    op::ResizeAxis& batch = op.axes[axis];
    require_apart(batch.size == node.inputs[0]->shape[axis] && (batch.scale == 0 || batch.scale == 1) &&
                  batch.crop_begin == 0 && batch.crop_end == 1);
    batch.size = scaled(batch.size);
    return avoiding(std::move(op), node, {});
  }

  Widened widen(const op::Dft& op, const Node& node) {
    return avoiding(op, node, {node.output()->rank() - 2, node.output()->rank() - 1});
  }

  Widened widen(const op::Concat& op, const Node& node) {
    Widened result{op, {}, common_axis(node)};
    require_apart(result.axis != op.axis);
    for (const Value* part : node.inputs) {
      result.inputs.push_back(along(part, result.axis));
    }
    return result;
  }

  Widened widen(const op::Gather& op, const Node& node) {
    const Batched indices = copy_of(node.inputs[1]);
    if (indices.axis) {
      return {op, {shared(node.inputs[0]), indices.value}, op.axis + *indices.axis};
    }
    Widened result = avoiding(op, node, {op.axis});
    result.axis += result.axis > op.axis ? indices.value->rank() - 1 : 0;
    return result;
  }

  Widened widen(const op::MatMul& op, const Node& node) {
    const int axis = common_axis(node);
    if (axis < node.output()->rank() - 2) {
      return {op, broadcasting(node, axis), axis};
    }
    Widened result = avoiding(op, node, {node.inputs[0]->rank() - 1});
    result.axis = axis;
    return result;
  }

  Widened widen(const op::IntegerMatMul& op, const Node& node) {
    require_apart(node.inputs[1]->rank() == 2);
    return avoiding(op, node, {node.inputs[0]->rank() - 1});
  }

  Widened widen(const op::Recurrent& op, const Node& node) {
    const std::vector<Value*>& in = node.inputs;
    return {op,
            {along(in[0], 1), shared(in[1]), along(in[2], 0),
             op.cell == op::Cell::lstm ? along(in[3], 0) : shared(in[3])},
            1};
  }

  Widened widen(op::Random op, const Node& /*node*/) {
    require_apart(leads_with_batch(op.shape));
    op.shape[0] = change_.to;
    return {std::move(op), {}, 0};
  }

  const Graph& source_;
  BatchChange change_;
  Graph graph_;
  Builder b_;
  std::unordered_map<const Value*, Batched> copies_;
};

/// An input whose declared and requested shapes have one rank.
struct Reshaped {
  std::string name;
  Dims declared;
  Dims requested;

  bool changes_batch() const {
    return declared.size() >= 2 && declared[0].is_constant() && declared[0].value() > 0 &&
           declared[0] != requested[0];
  }
};

std::vector<Reshaped> reshaped_inputs(const std::vector<Declaration>& declared,
                                      const ImportRequest& request) {
  std::vector<Reshaped> inputs;
  for (const Declaration& input : declared) {
    const auto requested = request.shapes.find(input.name);
    if (input.shape && requested != request.shapes.end() && input.shape->size() == requested->second.size()) {
      inputs.push_back({input.name, *input.shape, requested->second});
    }
  }
  return inputs;
}

/// The first axis of the input that changes as the batch does.
std::optional<int> find_batch_axis(const Reshaped& input, const BatchChange& change) {
  for (int axis = 0; axis < std::ssize(input.declared); ++axis) {
    if (input.declared[axis] != change.from) {
      continue;
    }
    const std::optional<bool> matches = is_equal(input.requested[axis], change.to);
    if (!matches && !input.requested[axis].is_constant()) {
      throw NeedsShapes();
    }
    if (matches.value_or(false)) {
      return axis;
    }
  }
  return std::nullopt;
}

}  // namespace

Graph lower_for_batch(const std::vector<Declaration>& declared, const ImportRequest& request,
                      const std::function<Graph(const ImportRequest&)>& lower) {
  const std::vector<Reshaped> inputs = reshaped_inputs(declared, request);
  const auto first = std::ranges::find_if(inputs, &Reshaped::changes_batch);
  if (first == inputs.end()) {
    return lower(request);
  }
  BatchChange change{.from = first->declared[0].value(), .to = first->requested[0]};
  const std::string refusal =
      fmt::format("the model fixes the first size of '{}' at {}; for {}, export it with an open batch size",
                  first->name, change.from, to_string(change.to));

  ImportRequest own_batch = request;
  for (const Reshaped& input : inputs) {
    const std::optional<int> axis = find_batch_axis(input, change);
    require(axis ? !request.values.contains(input.name) : !input.changes_batch(),
            "{}: '{}' cannot change with it", refusal, input.name);
    if (axis) {
      change.input_axes[input.name] = *axis;
      own_batch.shapes[input.name][*axis] = change.from;
    }
  }
  const Graph graph = lower(own_batch);
  return with_context(refusal, [&] { return Rebatcher(graph, std::move(change)).run(); });
}

}  // namespace strop
