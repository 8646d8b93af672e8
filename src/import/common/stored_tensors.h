#pragma once

// The compact forms in which files store tensors.

#include <cstddef>
#include <cstdint>
#include <span>

#include "strop/tensor.h"

namespace strop {

/// Integers of 2, 4 or 8 bits, packed from each byte's low end, in a byte each. `dtype` is int8 or uint8.
Tensor unpack_integers(std::span<const std::byte> bytes, int bits, DType dtype, const Shape& shape);

/// Zeros of `shape`, with each of the `stored` elements at its offset, which the caller has checked.
Tensor densify(const Tensor& stored, std::span<const std::int64_t> offsets, const Shape& shape);

}  // namespace strop
