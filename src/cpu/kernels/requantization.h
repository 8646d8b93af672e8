#pragma once

#include <cstdint>
#include <limits>

namespace strop::cpu {

/// What an integer kernel makes of a block of sums while they are still in registers, and where that goes.
struct Requantization {
  enum class Form : std::uint8_t {
    sums,          ///< int32: the sum itself
    floats,        ///< float32: t = first(sum * gains[column] + shifts[column])
    bytes,         ///< uint8: as `floats`, with the limits for bytes in place of `first`
    floats_twice,  ///< float32: second(t * gain + addend * addend_gain + second_shifts[column])
    bytes_twice,   ///< uint8: as `floats_twice`, with those in place of `second`
  };

  /// Clamps a number, and perhaps rounds it.
  struct Limits {
    float low = -std::numeric_limits<float>::infinity();
    float high = std::numeric_limits<float>::infinity();
    bool rounds = false;
  };

  Form form = Form::sums;

  /// Arrays by column are read in whole vectors, past the last column if need be.
  const float* gains = nullptr;
  const float* shifts = nullptr;
  Limits first;

  /// A second stage is for a quantised result that is then added to another tensor, or to a bias.
  float gain = 1;
  float addend_gain = 0;
  const std::uint8_t* addend = nullptr;
  std::int64_t addend_stride = 0;
  const float* second_shifts = nullptr;
  Limits second;

  /// What becomes a byte is rounded and then clamped to these. It must fit an int32 before that.
  std::uint8_t lowest_byte = 0;
  std::uint8_t highest_byte = 255;

  void* result = nullptr;
  std::int64_t result_stride = 0;
};

}  // namespace strop::cpu
