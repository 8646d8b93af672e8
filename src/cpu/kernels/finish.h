#pragma once

#include <cstdint>
#include <limits>

namespace strop::cpu {

/// The part of an epilogue that kernels apply while sums are still in registers:
/// `clamp(sum + bias[column] + addend[row * addend_stride + column], low, high)`. Either array may be null.
struct Finish {
  const float* bias = nullptr;
  const float* addend = nullptr;
  std::int64_t addend_stride = 0;
  float low = -std::numeric_limits<float>::infinity();
  float high = std::numeric_limits<float>::infinity();
};

}  // namespace strop::cpu
