#pragma once

#include <array>

#include "cpu/tactics/geometry.h"

namespace strop::cpu {

/// The input of a convolution as memory in which every window is a fixed set of offsets from its start: the
/// input itself or, where windows reach into padding, a padded copy of just the band in hand.
template <class T>
class WindowSource {
 public:
  /// `always_staged` is for a kernel that reads a little past its windows, which only a copy makes safe.
  WindowSource(const Geometry& geometry, const Layout& input, bool always_staged = false);

  /// The distance between neighbouring cells along an axis.
  std::int64_t stride(int axis) const { return strides_[axis]; }

  /// From a cell to the one that lies so much further along each axis.
  std::int64_t offset_of(std::int64_t first, std::int64_t second, std::int64_t third) const {
    return first * strides_[0] + second * strides_[1] + third * strides_[2];
  }

  /// The scratch that `open` needs for a band of so many rows.
  std::int64_t scratch_elements(std::int64_t rows) const;

  /// Makes a band readable, and gives the start of its first window.
  const T* open(Range rows, const Frame& frame, T* scratch, T padding = 0) const;

  /// From the start of the first window of an image to that of the next image.
  std::int64_t image_stride() const { return image_stride_; }

 private:
  void copy_cells(int axis, Range cells, const T* from, T* to, T padding) const;

  Geometry geometry_;
  Layout input_;
  std::array<std::int64_t, 3> input_strides_ = {};
  bool staged_ = false;
  std::array<std::int64_t, 3> strides_ = {};
  std::int64_t image_stride_ = 0;
};

}  // namespace strop::cpu
