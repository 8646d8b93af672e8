#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <vector>

#include "cpu/machine.h"
#include "cpu/step.h"
#include "graph/graph.h"

namespace strop::cpu {

/// One weight position along an axis, and where it falls from the start of its window.
struct Tap {
  std::int64_t offset = 0;
  std::int64_t index = 0;
};

/// A sliding window along one axis, in a form that covers transposed convolution too. The window stops at
/// `positions` places, `input_step` apart, the first `before` cells ahead of the input. At place q it yields
/// output `q * phases.size() + p` from the taps of each phase p; only a transposed window has several.
struct SlidingAxis {
  std::int64_t input = 1;
  std::int64_t output = 1;
  std::int64_t size = 1;  ///< weights along this axis
  std::int64_t positions = 1;
  std::int64_t input_step = 1;
  std::int64_t before = 0;
  std::int64_t span = 1;  ///< one more than the largest offset
  std::vector<std::vector<Tap>> phases = {{Tap()}};

  std::int64_t output_step() const { return std::ssize(phases); }

  /// The positions at which a phase yields an output.
  std::int64_t positions_of(std::int64_t phase) const {
    return (output - phase + output_step() - 1) / output_step();
  }

  /// The outputs that the windows at these positions yield.
  Range outputs_at(Range places) const {
    return {places.begin * output_step(), std::min(places.end * output_step(), output)};
  }

  /// The cells that the windows at these positions cover, counted from the first window's start.
  Range cells_under(Range places) const {
    return {places.begin * input_step, (places.end - 1) * input_step + span};
  }
  std::int64_t cells() const { return cells_under({0, positions}).end; }

  bool is_padded() const { return before > 0 || cells() - before > input; }
  bool is_pointwise() const {
    return size == 1 && input_step == 1 && output_step() == 1 && before == 0 && input == output;
  }
};

/// The shape of a convolution, a transposed convolution or a pooling. A product with a matrix is one too: a
/// pointwise convolution over its rows.
///
/// A "row" is a position along the first axis, counted through the whole batch. Axes along which nothing
/// happens are left out, and idle ones fill the array after the `rank` that are left.
struct Geometry {
  std::int64_t batch = 1;
  std::int64_t channels = 1;
  std::int64_t outputs = 1;
  std::int64_t groups = 1;
  int rank = 1;
  std::array<SlidingAxis, 3> axes;

  /// Nothing for other nodes, and for those that are not plain float32, have over three axes, or have a
  /// window or padding out of all proportion to their tensors.
  static std::optional<Geometry> of(const Node& node);

  /// The same for integer products too, and for any type. No input may be empty.
  static std::optional<Geometry> of_any_type(const Node& node);

  std::int64_t rows() const { return batch * axes[0].positions; }
  std::int64_t positions_per_row() const { return axes[1].positions * axes[2].positions; }
  std::int64_t positions() const { return rows() * positions_per_row(); }
  std::int64_t input_pixels() const { return axes[0].input * axes[1].input * axes[2].input; }
  std::int64_t output_pixels() const { return axes[0].output * axes[1].output * axes[2].output; }
  std::int64_t taps() const { return axes[0].size * axes[1].size * axes[2].size; }
  std::int64_t phase_count() const {
    return axes[0].output_step() * axes[1].output_step() * axes[2].output_step();
  }

  bool is_padded() const { return std::ranges::any_of(axes, &SlidingAxis::is_padded); }
  bool is_pointwise() const { return std::ranges::all_of(axes, &SlidingAxis::is_pointwise); }

  /// How many groups to compute as one, so that their outputs fill a vector.
  std::int64_t groups_that_fill(std::int64_t lanes) const;

  /// Splits a number below `phase_count()` into a phase for each axis.
  std::array<std::int64_t, 3> phase(std::int64_t index) const;

  /// Calls `visit(a, b, c)` with a Tap of each axis, for every tap of a phase, the last axis innermost.
  template <class Visit>
  void for_each_tap(const std::array<std::int64_t, 3>& phase, const Visit& visit) const {
    for (const Tap& a : axes[0].phases[phase[0]]) {
      for (const Tap& b : axes[1].phases[phase[1]]) {
        for (const Tap& c : axes[2].phases[phase[2]]) {
          visit(a, b, c);
        }
      }
    }
  }

  /// Calls `visit(image, positions)` for the part of the rows that lies in each image.
  template <class Visit>
  void for_each_image(Range rows, const Visit& visit) const {
    for_each_period(rows, axes[0].positions, visit);
  }

  /// The output pixels, counted through the batch, that these rows yield.
  Range pixels_of(Range rows) const;

  /// How rows depend on input rows, with all else left to fill in. Nothing where there are several phases.
  /// A kernel that reads more cells than the window spans says how many.
  std::optional<Bands> bands(std::int64_t reach = 0) const;

  /// The arrangement of the taps as text, for the keys of packed weights.
  std::string tap_pattern() const;
};

/// The rows that a direct convolution takes at a time. A band's input stays in cache while the panels pass;
/// but each band streams all the weights again.
struct BandHeights {
  struct Needs {
    /// The pixels that make good use of each pass over the weights, if those stay in the cache and if not.
    std::int64_t pixels_for_near_weights;
    std::int64_t pixels_for_far_weights;
    /// Where the weights stay, a band takes one of so many parts of the cache.
    std::int64_t parts_of_cache;
  };

  std::int64_t efficient = 1;
  std::int64_t most = 1;

  /// Each row of a band keeps `row_bytes` in the cache.
  static BandHeights of(const Geometry& geometry, std::int64_t weight_bytes, std::int64_t row_bytes,
                        const Needs& needs, const Machine& machine);
};

}  // namespace strop::cpu
