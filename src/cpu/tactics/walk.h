#pragma once

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "cpu/step.h"
#include "graph/ops.h"

namespace strop::cpu {

/// Merges neighbouring axes, up to but not including `end_axis`, wherever every layout steps evenly through
/// both, and drops those of size one. The layouts share a shape.
void merge_axes(std::vector<Layout>& layouts, int end_axis);

/// The layout with strides of zero where it broadcasts to `shape`.
Layout broadcast_to(const Layout& layout, const Shape& shape);

/// The inputs, broadcast to the output, and then the output.
std::vector<Layout> in_one_shape(const std::vector<Layout>& inputs, const Layout& output);

/// Whether the layout has a last axis, along which it is contiguous or broadcasts.
bool has_rows(const Layout& layout);

/// The part of the layout that lies at position zero on `count` axes from `first`, without those axes.
Layout without_axes(Layout layout, int first, int count = 1);

/// The part of the layout within a range of positions along an axis.
Layout sliced(Layout layout, int axis, Range positions);

/// The layout with an axis running backwards.
Layout reversed(Layout layout, int axis);

/// Visits the positions of a shape in row-major order, and keeps track of where each lies in kCount layouts.
template <std::size_t kCount>
class Walk {
 public:
  using Offsets = std::array<std::int64_t, kCount>;

  Walk() = default;

  /// The layouts share a shape.
  explicit Walk(std::vector<Layout> layouts) : size_(element_count(layouts.front().shape)) {
    merge_axes(layouts, layouts.front().rank());
    outer_.resize(layouts.front().rank());
    for (std::size_t i = 0; i < kCount; ++i) {
      origin_[i] = layouts[i].offset;
      for (std::size_t axis = 0; axis < outer_.size(); ++axis) {
        outer_[axis].size = layouts[i].shape[axis];
        outer_[axis].strides[i] = layouts[i].strides[axis];
      }
    }
    if (!outer_.empty()) {
      inner_ = outer_.back();
      outer_.pop_back();
    }
  }

  std::int64_t size() const { return size_; }

  /// A run is a stretch of positions that are evenly spaced in every layout.
  std::int64_t run_length() const { return inner_.size; }
  const Offsets& run_strides() const { return inner_.strides; }

  /// Calls `body(offsets, count)` for each run, or part of one, within a range that is not empty.
  template <class Body>
  void for_each_run(Range range, const Body& body) const {
    std::array<std::int64_t, kMostAxes> position;
    Offsets start = origin_;
    std::int64_t run = range.begin < inner_.size ? 0 : range.begin / inner_.size;
    std::int64_t skipped = range.begin - run * inner_.size;
    for (std::size_t axis = outer_.size(); axis-- > 0;) {
      position[axis] = run == 0 ? 0 : std::exchange(run, run / outer_[axis].size) % outer_[axis].size;
      start = outer_[axis].advance(start, position[axis]);
    }
    for (std::int64_t left = range.size();; skipped = 0) {
      const std::int64_t count = std::min(left, inner_.size - skipped);
      body(inner_.advance(start, skipped), count);
      left -= count;
      if (left <= 0) {
        return;
      }
      std::size_t axis = outer_.size() - 1;
      for (; ++position[axis] == outer_[axis].size; --axis) {
        start = outer_[axis].advance(start, 1 - std::exchange(position[axis], 0));
      }
      start = outer_[axis].advance(start, 1);
    }
  }

  /// Calls `body(offsets)` for each position within a range that is not empty.
  template <class Body>
  void for_each(Range range, const Body& body) const {
    for_each_run(range, [&](const Offsets& start, std::int64_t count) {
      for (std::int64_t i = 0; i < count; ++i) {
        body(inner_.advance(start, i));
      }
    });
  }

 private:
  struct Axis {
    std::int64_t size = 1;
    Offsets strides = {};

    Offsets advance(Offsets offsets, std::int64_t steps) const {
      for (std::size_t i = 0; i < kCount; ++i) {
        offsets[i] += steps * strides[i];
      }
      return offsets;
    }
  };

  std::int64_t size_ = 1;
  Offsets origin_ = {};
  Axis inner_;
  std::vector<Axis> outer_;
};

}  // namespace strop::cpu
