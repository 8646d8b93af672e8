#pragma once

#include <cstdint>

#include "cpu/isa.h"

namespace strop::cpu {

/// Pixel p of y is the sum, over t below `taps`, of `weights[i]` times the pixel at
/// `x + p * x_stride + offsets[i]`, where i is `p * tap_stride + t`.
struct PixelBlend {
  std::int64_t pixels = 0;
  std::int64_t channels = 0;
  std::int64_t taps = 1;
  std::int64_t tap_stride = 0;
  const std::int64_t* offsets = nullptr;
  const float* weights = nullptr;
  std::int64_t x_stride = 0;
  std::int64_t y_stride = 0;
};

/// The same for single floats, where pixels are too narrow for vectors. The tables hold, for each vector of y
/// and then for each tap, a start in x and a vector each of offsets from it and of weights.
struct LaneBlend {
  std::int64_t count = 0;
  std::int64_t taps = 1;
  const std::int32_t* starts = nullptr;
  const std::int32_t* offsets = nullptr;
  const float* weights = nullptr;
  bool nearby = false;  ///< every start has a whole vector of x after it, and its offsets stay within that
};

struct ResizeKernels {
  void (*blend_pixels)(const PixelBlend&, const float* x, float* y);
  void (*blend_lanes)(const LaneBlend&, const float* x, float* y);

  template <Isa>
  static const ResizeKernels& table();
};

}  // namespace strop::cpu
