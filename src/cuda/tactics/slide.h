#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "cuda/kernel_writer.h"

namespace strop::cuda {

/// A window's way along one axis. At position q, tap k lies on input `q * step + k * dilation - before`.
///
/// A transposed convolution is an ordinary one with several phases, each with weights of its own: phase p at
/// position q gives output `q * phases + p - crop`. Where a pooling follows, the positions come in `places`
/// runs of `pool`.
struct Slide {
  std::int64_t input = 1;
  std::int64_t output = 1;
  std::int64_t places = 1;
  std::int64_t size = 1;
  std::int64_t step = 1;
  std::int64_t dilation = 1;
  std::int64_t before = 0;
  std::int64_t phases = 1;
  std::int64_t crop = 0;
  std::int64_t pool = 1;

  /// For each phase and then each tap, the position of its weight in the node's window, or -1 for none.
  std::vector<std::int64_t> weights = {0};
};

/// Depth, height and width. A window with fewer axes has the last ones.
struct Slides {
  std::array<Slide, 3> axes;

  /// Those of a convolution or pooling, if it has three axes at most.
  static std::optional<Slides> of(const Node& node);

  /// The product of a field over the axes.
  std::int64_t all(std::int64_t Slide::*field) const {
    return axes[0].*field * (axes[1].*field) * (axes[2].*field);
  }

  void write(KernelWriter& kernel) const;
};

/// Whether each output channel of a convolution has one input channel to itself.
bool is_depthwise(const Node& node);

}  // namespace strop::cuda
