#pragma once

// The two 16-bit floats, as bit patterns. None of this depends on how the processor treats denormals.

#include <bit>
#include <cstdint>

namespace strop {

/// The largest finite float16.
inline constexpr float kLargestHalf = 65504;

inline float from_float16(std::uint16_t half) {
  const std::uint32_t sign = static_cast<std::uint32_t>(half & 0x8000U) << 16;
  const std::uint32_t magnitude = half & 0x7FFFU;
  const std::uint32_t bias = magnitude >= 0x7C00U ? 224U : 112U;
  const std::uint32_t normal = (magnitude << 13) + (bias << 23);
  const auto denormal = std::bit_cast<std::uint32_t>(static_cast<float>(half & 0x3FF) * 0x1p-24F);
  return std::bit_cast<float>(sign | (magnitude < 0x400U ? denormal : normal));
}

/// Rounds to nearest even.
inline std::uint16_t to_float16(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const std::uint32_t sign = (bits >> 16) & 0x8000U;
  const std::uint32_t magnitude = bits & 0x7FFFFFFFU;
  if (magnitude >= std::bit_cast<std::uint32_t>(0x1p16F)) {
    return sign | (magnitude > 0x7F800000U ? 0x7E00U : 0x7C00U);
  }
  if (magnitude < std::bit_cast<std::uint32_t>(0x1p-14F)) {
    // Floats just above one half are as far apart as float16's denormals, so the addition does the rounding.
    const float shifted = std::bit_cast<float>(magnitude) + 0.5F;
    return sign | (std::bit_cast<std::uint32_t>(shifted) - std::bit_cast<std::uint32_t>(0.5F));
  }
  return sign | ((magnitude - (112U << 23) + 0xFFFU + ((magnitude >> 13) & 1U)) >> 13);
}

inline float from_bfloat16(std::uint16_t half) {
  return std::bit_cast<float>(static_cast<std::uint32_t>(half) << 16);
}

/// Rounds to nearest even.
inline std::uint16_t to_bfloat16(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  if ((bits & 0x7FFFFFFFU) > 0x7F800000U) {
    return (bits >> 16) | 0x40U;
  }
  return (bits + 0x7FFFU + ((bits >> 16) & 1U)) >> 16;
}

}  // namespace strop
