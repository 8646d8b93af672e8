#pragma once

#include <cstdint>
#include <optional>

#include "base/shape.h"

namespace strop {

/// Where a tensor's elements lie: element (i, j, ...) is at `offset + i * strides[0] + j * strides[1] ...`
/// in a buffer, counted in elements.
struct Layout {
  int buffer = -1;
  std::int64_t offset = 0;
  Shape shape;
  Strides strides;

  static Layout dense(int buffer, const Shape& shape) { return {buffer, 0, shape, dense_strides(shape)}; }

  int rank() const { return static_cast<int>(shape.size()); }

  /// The same elements in the same order under another shape, where strides can express that.
  std::optional<Layout> reshaped(const Shape& new_shape) const;

  /// Axis i of the result is axis permutation[i] of this.
  Layout transposed(const Axes& permutation) const;

  /// The distance between rows, where the last axis is contiguous and all others count as one run of
  /// evenly spaced rows that do not overlap.
  std::optional<std::int64_t> pitch() const;

  /// Whether both put every element in the same place.
  bool coincides_with(const Layout& other) const;
};

/// The layouts that a kernel can read and write. Each takes in those before it.
enum class Access : std::uint8_t {
  dense,
  pitched,  ///< those that have a pitch
  rows,     ///< any strides, as long as the last axis is contiguous
  any,
};

bool permits(Access access, const Layout& layout);

}  // namespace strop
