#pragma once

// Arithmetic on axes: which orders move elements, and how a Reshape relates the axes on its two sides.

#include <optional>
#include <vector>

#include "graph/builder.h"
#include "graph/permutation.h"

namespace strop::passes {

/// Whether two values have the same last two sizes.
bool have_equal_matrices(const Value* a, const Value* b);

/// `order` without the axes of size 1, which make no difference to where elements lie.
Axes essential_order(const Axes& order, const Dims& shape);

bool moves_elements(const Axes& order, const Dims& shape);

/// The shape with leading ones up to `rank`, as broadcasting reads it.
Dims padded_to_rank(Dims shape, int rank);

/// Neighbouring axes that a Reshape turns into other neighbouring axes. Axes of size 1 are in no group.
struct AxisGroup {
  Axes from;
  Axes to;
};

/// The finest grouping that is known to hold, outermost first.
std::vector<AxisGroup> reshape_groups(const Dims& from, const Dims& to);

/// The order of `to` in which elements lie as they do in this order of `from`, if there is one.
std::optional<Axes> order_through_reshape(const Dims& from, const Dims& to, const Axes& order);

/// The axis of `to` that holds just the elements of this axis of `from`, if there is one.
std::optional<int> axis_after_reshape(const Dims& from, const Dims& to, int axis);

/// The shape with which an operand broadcasts over `to` as it does over `from`, if there is one.
std::optional<Dims> operand_shape_after_reshape(const Dims& operand, const Dims& from, const Dims& to);

/// The Slice that takes all of `x`.
op::Slice whole_of(const Value* x);
bool takes_whole_axis(const op::Slice& slice, const Value* x, int axis);

/// A value as a reordering of one that no Transpose gives.
struct Reordering {
  Value* source = nullptr;
  Axes order;
};

Reordering behind_transposes(Value* value);
Value* behind_reshapes(Value* value);

/// As the builder's `reshape` and `transpose`, merged with those that gave `x`.
Value* reshaped(Builder& builder, Value* x, const Dims& shape);
Value* transposed(Builder& builder, Value* x, const Axes& order);

}  // namespace strop::passes
