#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "strop/tensor.h"

namespace strop {

/// Axis numbers, each in [0, rank).
using Axes = std::vector<int>;

/// The distance, in elements, between neighbours along each axis. May be zero or negative.
using Strides = std::vector<std::int64_t>;

/// The product of the sizes. Fails on a negative size, and on a product too large to address.
std::int64_t element_count(const Shape& shape);

/// The strides of a row-major tensor.
Strides dense_strides(const Shape& shape);

/// Strides with which a tensor of `shape` reads as one of `target` under NumPy's broadcasting.
Strides broadcast_strides(const Shape& shape, const Strides& strides, const Shape& target);

/// Turns an axis that may count from the end into one in [0, rank), or fails.
int normalize_axis(std::int64_t axis, int rank);

/// Such as "1x3x224x224", or "scalar".
std::string to_string(const Shape& shape);

}  // namespace strop
