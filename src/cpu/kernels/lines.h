#pragma once

#include <cstdint>

#include "cpu/isa.h"

namespace strop::cpu {

/// Turns a line of floats into another, or into a few results. A NaN counts as the extreme of its line.
enum class LineFunction : std::uint8_t {
  // One float: the reduction times the parameter.
  sum,
  product,
  minimum,
  maximum,
  // One int64, for lines of up to 2^24: the first position of the extreme where the parameter is 1, and the
  // last where it is -1.
  position_of_minimum,
  position_of_maximum,
  // Two floats: the mean, and the sum of the squared distances from it.
  moments,
  // A line, which may replace the input. Softmax gives the parameter where all of a line is minus infinity;
  // for the two that normalize, the parameter is epsilon.
  softmax,
  log_softmax,
  standardize,
  divide_by_root_mean_square,
  running_sum,
};

struct Lines {
  std::int64_t count = 0;
  std::int64_t length = 0;
  const float* x = nullptr;
  std::int64_t x_stride = 0;
  void* y = nullptr;
  std::int64_t y_stride = 0;
  float parameter = 0;
};

struct LineKernelPair {
  /// For lines that are contiguous, and a stride apart.
  void (*along)(const Lines&);
  /// For lines that lie side by side, each with its elements a stride apart.
  void (*across)(const Lines&);
};

struct LineKernels {
  LineKernelPair (*kernel_for)(LineFunction);

  /// How many of the first floats, times `sign`, are at most `bar`. A NaN on either side is not.
  std::int64_t (*count_at_most)(const float* x, std::int64_t length, float sign, float bar);

  template <Isa>
  static const LineKernels& table();
};

}  // namespace strop::cpu
