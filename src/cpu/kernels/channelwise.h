#pragma once

#include <cstdint>

#include "cpu/isa.h"
#include "cpu/kernels/finish.h"

namespace strop::cpu {

/// One line of outputs of a window that treats every channel alone: a depthwise convolution or a pooling.
/// Tap t of output x reads pixel `first_pixel + x * step + t * dilation` of each source line, if that exists.
struct WindowLine {
  struct Source {
    const float* pixels = nullptr;
    const float* weights = nullptr;  ///< of its first tap; only convolutions have them
  };

  const Source* sources = nullptr;
  std::int64_t source_count = 0;
  std::int64_t source_width = 0;
  std::int64_t source_pitch = 0;
  std::int64_t channels = 0;

  std::int64_t taps = 0;
  std::int64_t weight_stride = 0;  ///< from tap to tap
  std::int64_t dilation = 1;
  std::int64_t step = 1;
  std::int64_t first_pixel = 0;

  /// Output x is row `x * row_step` of the result and of the addend.
  std::int64_t count = 0;
  float* result = nullptr;
  std::int64_t result_pitch = 0;
  std::int64_t row_step = 1;
  Finish finish;

  /// An average is the sum times `scale * scales[x]`.
  float scale = 1;
  const float* scales = nullptr;
};

using LineKernel = void (*)(const WindowLine&);

/// A depthwise convolution or a maximum over square windows without dilation, which slides along several
/// lines of outputs at once with its weights in registers. Its WindowLine has every source line, those of
/// padding too, and the weights of all taps, in reading order, with the first. Line y's outputs lie `y *
/// count` rows on.
struct SlidingKernel {
  bool is_maximum;
  std::int64_t size;
  std::int64_t step;
  std::int64_t lines;
  LineKernel kernel;
};

struct ChannelwiseKernels {
  LineKernel convolution;
  LineKernel maximum;
  LineKernel average;

  /// For each size and step, those of more lines come first, and the last has one.
  const SlidingKernel* sliding;
  int sliding_count;

  template <Isa>
  static const ChannelwiseKernels& table();
};

}  // namespace strop::cpu
