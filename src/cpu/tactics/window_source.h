#pragma once

#include <array>

#include "cpu/tactics/geometry.h"

namespace strop::cpu {

/// The input of a convolution as memory in which every window is a fixed set of offsets from its start: the
/// input itself or, where windows reach into padding, a padded copy of just the band in hand.
class WindowSource {
 public:
  WindowSource(const Geometry& geometry, const Layout& input);

  /// The distance between neighbouring cells along an axis.
  std::int64_t stride(int axis) const { return strides_[axis]; }

  /// The scratch that `open` needs for a band of so many rows.
  std::int64_t scratch_floats(std::int64_t rows) const;

  /// Makes a band readable, and gives the start of its first window.
  const float* open(Range rows, const Frame& frame, float* scratch) const;

  /// From the start of the first window of an image to that of the next image.
  std::int64_t image_stride() const { return image_stride_; }

 private:
  void copy_cells(int axis, Range cells, const float* from, float* to) const;

  Geometry geometry_;
  Layout input_;
  std::array<std::int64_t, 3> input_strides_ = {};
  bool staged_ = false;
  std::array<std::int64_t, 3> strides_ = {};
  std::int64_t image_stride_ = 0;
};

}  // namespace strop::cpu
