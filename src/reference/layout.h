#pragma once

// Ways of moving elements that several operators share.

#include <cstdint>
#include <vector>

#include "graph/ops.h"

namespace strop::reference {

/// A dense copy of the elements that `strides` reach from `offset`.
Tensor strided(const Tensor& x, const Shape& shape, const Strides& strides, std::int64_t offset = 0);

/// The strides with which the tensor reads as one of `shape`.
Strides strides_as(const Tensor& x, const Shape& shape);

Tensor transposed(const Tensor& x, const Axes& permutation);

/// The slices of `x` at `positions` along an axis. All are within it.
Tensor take(const Tensor& x, int axis, const std::vector<std::int64_t>& positions);

/// A matrix in the working type, with a row for each index of the other axes and `axes` along the rows.
Tensor to_rows(const Tensor& x, const Axes& axes);

/// Undoes `to_rows`, for a result of this type and shape.
Tensor from_rows(const Tensor& rows, const Axes& axes, DType dtype, const Shape& shape);

/// Turns an index that may count from the end into one in [0, size), or fails.
std::int64_t checked_index(std::int64_t index, std::int64_t size);

/// The position in [0, size) whose element a mode other than `constant` repeats at `position`.
std::int64_t folded_position(op::PadMode mode, std::int64_t position, std::int64_t size);

}  // namespace strop::reference
