#include "passes/axes.h"

#include <algorithm>

#include "passes/query.h"

namespace strop::passes {
namespace {

/// The axes of a shape that are not of size 1, and the number of elements on each side of every cut.
struct Cuts {
  explicit Cuts(const Dims& shape)
      : axes(essential_order(axis_range(0, static_cast<int>(shape.size())), shape)) {
    before.assign(axes.size() + 1, 1);
    after.assign(axes.size() + 1, 1);
    for (std::size_t i = 0, j = axes.size(); j > 0; ++i, --j) {
      before[i + 1] = before[i] * shape[axes[i]];
      after[j - 1] = after[j] * shape[axes[j - 1]];
    }
  }

  Axes between(std::size_t first, std::size_t end) const {
    return {axes.begin() + static_cast<std::ptrdiff_t>(first),
            axes.begin() + static_cast<std::ptrdiff_t>(end)};
  }

  Axes axes;
  Dims before;
  Dims after;
};

}  // namespace

bool have_equal_matrices(const Value* a, const Value* b) {
  return a->rank() >= 2 && b->rank() >= 2 &&
         std::equal(a->shape.end() - 2, a->shape.end(), b->shape.end() - 2);
}

Axes essential_order(const Axes& order, const Dims& shape) {
  Axes result = order;
  std::erase_if(result, [&](int axis) { return shape[axis] == 1; });
  return result;
}

bool moves_elements(const Axes& order, const Dims& shape) {
  return !std::ranges::is_sorted(essential_order(order, shape));
}

Dims padded_to_rank(Dims shape, int rank) {
  shape.insert(shape.begin(), static_cast<std::size_t>(rank) - shape.size(), 1);
  return shape;
}

std::vector<AxisGroup> reshape_groups(const Dims& from, const Dims& to) {
  const Cuts source(from);
  const Cuts target(to);
  const bool empty = source.before.back() == 0 || target.before.back() == 0;
  std::vector<AxisGroup> groups;
  std::size_t source_begin = 0;
  std::size_t target_begin = 0;
  for (std::size_t i = 1; i < source.axes.size() && !empty; ++i) {
    for (std::size_t j = target_begin + 1; j < target.axes.size(); ++j) {
      if (source.before[i] == target.before[j] || source.after[i] == target.after[j]) {
        groups.push_back({source.between(source_begin, i), target.between(target_begin, j)});
        source_begin = i;
        target_begin = j;
        break;
      }
    }
  }
  if (!source.axes.empty() || !target.axes.empty()) {
    groups.push_back(
        {source.between(source_begin, source.axes.size()), target.between(target_begin, target.axes.size())});
  }
  return groups;
}

std::optional<Axes> order_through_reshape(const Dims& from, const Dims& to, const Axes& order) {
  Axes result = axis_range(0, static_cast<int>(to.size()));
  if (!moves_elements(order, from)) {
    return result;
  }
  // Axes of size 1 go first, where they are in no kernel's way.
  std::erase_if(result, [&](int axis) { return to[axis] != 1; });
  const std::vector<AxisGroup> groups = reshape_groups(from, to);
  const Axes essential = essential_order(order, from);
  for (std::span<const int> rest = essential; !rest.empty();) {
    const auto group = std::ranges::find_if(groups, [&](const AxisGroup& candidate) {
      return candidate.from.size() <= rest.size() &&
             std::ranges::equal(candidate.from, rest.first(candidate.from.size()));
    });
    if (group == groups.end()) {
      return std::nullopt;
    }
    result.insert(result.end(), group->to.begin(), group->to.end());
    rest = rest.subspan(group->from.size());
  }
  return result;
}

std::optional<int> axis_after_reshape(const Dims& from, const Dims& to, int axis) {
  const std::vector<AxisGroup> groups = reshape_groups(from, to);
  const auto group = std::ranges::find(groups, Axes{axis}, &AxisGroup::from);
  return group != groups.end() && group->to.size() == 1 ? std::optional(group->to[0]) : std::nullopt;
}

std::optional<Dims> operand_shape_after_reshape(const Dims& operand, const Dims& from, const Dims& to) {
  const Dims shape = padded_to_rank(operand, static_cast<int>(from.size()));
  if (shape == from) {
    return to;
  }
  Dims result(to.size(), 1);
  for (const AxisGroup& group : reshape_groups(from, to)) {
    const Dims sizes = permuted(shape, group.from);
    if (sizes == permuted(from, group.from)) {
      for (const int axis : group.to) {
        result[axis] = to[axis];
      }
    } else if (sizes != Dims(sizes.size(), 1)) {
      return std::nullopt;
    }
  }
  result.erase(result.begin(), std::ranges::find_if(result, [](const Dim& size) { return size != 1; }));
  return result;
}

op::Slice whole_of(const Value* x) {
  return {Dims(x->shape.size(), 0), x->shape, std::vector<std::int64_t>(x->shape.size(), 1)};
}

bool takes_whole_axis(const op::Slice& slice, const Value* x, int axis) {
  return slice.starts[axis] == 0 && slice.sizes[axis] == x->shape[axis] &&
         (slice.steps[axis] == 1 || x->shape[axis] == 1);
}

Reordering behind_transposes(Value* value) {
  Reordering result{value, axis_range(0, value->rank())};
  while (const Node* transpose = produced_by<op::Transpose>(result.source)) {
    result = {transpose->inputs[0], permuted(transpose->as<op::Transpose>()->permutation, result.order)};
  }
  return result;
}

Value* behind_reshapes(Value* value) {
  while (const Node* reshape = produced_by<op::Reshape>(value)) {
    value = reshape->inputs[0];
  }
  return value;
}

Value* reshaped(Builder& builder, Value* x, const Dims& shape) {
  return x->shape == shape ? x : builder.reshape(behind_reshapes(x), shape);
}

Value* transposed(Builder& builder, Value* x, const Axes& order) {
  const Reordering inner = behind_transposes(x);
  const Axes whole = permuted(inner.order, order);
  if (!moves_elements(whole, inner.source->shape)) {
    return reshaped(builder, inner.source, permuted(x->shape, order));
  }
  return builder.transpose(inner.source, whole);
}

}  // namespace strop::passes
