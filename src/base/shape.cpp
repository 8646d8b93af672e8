#include "base/shape.h"

#include "base/error.h"
#include "base/limits.h"

namespace strop {

std::int64_t element_count(const Shape& shape) {
  // Zeros are left out of the product, so that the strides of an empty tensor cannot overflow either.
  std::int64_t product = 1;
  bool empty = false;
  for (const std::int64_t size : shape) {
    if (size < 0) {
      fail("the shape {} has a negative size", to_string(shape));
    }
    if (size == 0) {
      empty = true;
    } else if (__builtin_mul_overflow(product, size, &product) || product > kMostElements) {
      fail("the shape {} is too large: a tensor may have {} elements", to_string(shape), kMostElements);
    }
  }
  return empty ? 0 : product;
}

Strides dense_strides(const Shape& shape) {
  Strides strides(shape.size(), 1);
  for (std::size_t axis = shape.size(); axis-- > 1;) {
    strides[axis - 1] = strides[axis] * shape[axis];
  }
  return strides;
}

Strides broadcast_strides(const Shape& shape, const Strides& strides, const Shape& target) {
  const auto fits = [](std::int64_t size, std::int64_t wanted) { return size == wanted || size == 1; };
  if (shape.size() > target.size() || !std::equal(shape.rbegin(), shape.rend(), target.rbegin(), fits)) {
    fail("cannot broadcast {} to {}", to_string(shape), to_string(target));
  }
  Strides result(target.size(), 0);
  const std::size_t added = target.size() - shape.size();
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    result[added + axis] = shape[axis] == 1 ? 0 : strides[axis];
  }
  return result;
}

int normalize_axis(std::int64_t axis, int rank) {
  require(axis >= -rank && axis < rank, "axis {} is out of range for a tensor of rank {}", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

std::string to_string(const Shape& shape) {
  std::string text;
  for (const std::int64_t size : shape) {
    text += text.empty() ? "" : "x";
    text += std::to_string(size);
  }
  return text.empty() ? "scalar" : text;
}

}  // namespace strop
