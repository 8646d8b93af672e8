#include "reference/layout.h"

#include <algorithm>
#include <cstring>

#include "base/arithmetic.h"
#include "base/error.h"
#include "graph/permutation.h"
#include "reference/numbers.h"

namespace strop::reference {
namespace {

/// The other axes, and then `axes`.
Axes moving_last(const Axes& axes, int rank) {
  Axes permutation = axis_range(0, rank);
  std::erase_if(permutation, [&](int axis) { return std::ranges::binary_search(axes, axis); });
  permutation.insert(permutation.end(), axes.begin(), axes.end());
  return permutation;
}

}  // namespace

Tensor strided(const Tensor& x, const Shape& shape, const Strides& strides, std::int64_t offset) {
  Tensor result(x.dtype(), shape);
  const std::size_t element_size = size_of(x.dtype());
  if (result.size() > 0) {
    copy_strided(shape, element_size, x.data() + offset * element_size, strides, result.data(),
                 dense_strides(shape));
  }
  return result;
}

Strides strides_as(const Tensor& x, const Shape& shape) {
  return broadcast_strides(x.shape(), dense_strides(x.shape()), shape);
}

Tensor transposed(const Tensor& x, const Axes& permutation) {
  const Shape shape = permuted(x.shape(), permutation);
  Axes moving = permutation;
  std::erase_if(moving, [&](int axis) { return x.shape()[axis] == 1; });
  if (std::ranges::is_sorted(moving)) {
    return x.reshaped(shape);
  }
  return strided(x, shape, permuted(dense_strides(x.shape()), permutation));
}

Tensor take(const Tensor& x, int axis, const std::vector<std::int64_t>& positions) {
  Shape shape = x.shape();
  shape[axis] = std::ssize(positions);
  Tensor result(x.dtype(), shape);
  const std::size_t run = dense_strides(shape)[axis] * size_of(x.dtype());
  const std::byte* from = x.data();
  std::byte* const end = result.data() + result.byte_size();
  for (std::byte* to = result.data(); to != end; from += x.shape()[axis] * run) {
    for (const std::int64_t position : positions) {
      std::memcpy(to, from + position * run, run);
      to += run;
    }
  }
  return result;
}

Tensor to_rows(const Tensor& x, const Axes& axes) {
  const Tensor moved = transposed(x, moving_last(axes, x.rank()));
  const auto middle = moved.shape().end() - std::ssize(axes);
  const Shape shape = {element_count({moved.shape().begin(), middle}),
                       element_count({middle, moved.shape().end()})};
  return convert(moved.reshaped(shape), working_dtype(x.dtype()));
}

Tensor from_rows(const Tensor& rows, const Axes& axes, DType dtype, const Shape& shape) {
  const Axes permutation = moving_last(axes, static_cast<int>(shape.size()));
  return transposed(convert(rows, dtype).reshaped(permuted(shape, permutation)), inverse(permutation));
}

std::int64_t checked_index(std::int64_t index, std::int64_t size) {
  require(index >= -size && index < size, "index {} is out of range for an axis of size {}", index, size);
  return index < 0 ? index + size : index;
}

std::int64_t folded_position(op::PadMode mode, std::int64_t position, std::int64_t size) {
  if (mode == op::PadMode::edge || size == 1) {
    return std::clamp<std::int64_t>(position, 0, size - 1);
  }
  const auto within = [position](std::int64_t period) {
    return position - floor_div(position, period) * period;
  };
  if (mode == op::PadMode::wrap) {
    return within(size);
  }
  if (mode == op::PadMode::symmetric) {
    return std::min(within(2 * size), 2 * size - 1 - within(2 * size));
  }
  return std::min(within(2 * size - 2), 2 * size - 2 - within(2 * size - 2));
}

}  // namespace strop::reference
