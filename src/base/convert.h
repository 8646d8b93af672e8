#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "base/shape.h"
#include "strop/tensor.h"

namespace strop {

bool is_float(DType dtype);
bool is_integer(DType dtype);
bool is_unsigned(DType dtype);

/// The tensor with elements of another type; the tensor itself where the type is already right. Floats
/// round to nearest even; floats become integers by truncation, saturating, NaN as 0; integers wrap.
Tensor convert(const Tensor& tensor, DType dtype);

template <class T>
std::vector<T> to_vector(const Tensor& tensor) {
  const Tensor converted = convert(tensor, dtype_of<T>());
  const std::span<const T> values = converted.values<const T>();
  return {values.begin(), values.end()};
}

/// A tensor over bytes of a file, which must fill `shape` exactly. They are used in place, kept alive by
/// `owner`, unless they are misaligned.
Tensor tensor_from_bytes(DType dtype, Shape shape, std::span<const std::byte> bytes,
                         std::shared_ptr<const void> owner);

/// Copies `shape` elements of `element_size` bytes between two strided arrays that do not overlap.
void copy_strided(const Shape& shape, std::size_t element_size, const std::byte* from,
                  const Strides& from_strides, std::byte* to, const Strides& to_strides);

}  // namespace strop
