#pragma once

// Winograd's F(4x4, 3x3) in whole numbers, and so exact. At the points 0, 1, -1, 2, -2 and infinity, the
// transforms of bytes fit 16 bits. Products and the output transform wrap in 32 bits, and give 576 times each
// sum. An odd factor has an inverse in that arithmetic, so 9 is divided out exactly; the factor of 64 leaves
// 26 bits for the sum.

#include <cstdint>

#include "cpu/isa.h"

namespace strop::cpu {

struct IntegerWinogradKernels {
  static constexpr std::int64_t kTile = 4;
  static constexpr std::int64_t kWindow = 6;
  static constexpr std::int64_t kPoints = kWindow * kWindow;

  /// Codes count as this much less, and then a sum over so many channels fits its 26 bits.
  static constexpr std::int32_t kCodeOffset = 128;
  static constexpr std::int64_t kMostChannels = 224;

  /// Tiles that lie side by side. Channels are read and written two vectors of floats' worth at a time.
  struct Inputs {
    std::int64_t tiles = 0;
    std::int64_t channels = 0;
    const std::uint8_t* codes = nullptr;
    std::int64_t line_stride = 0;
    std::int64_t pixel_stride = 0;
    std::int16_t* points = nullptr;
    std::int64_t point_stride = 0;
    std::int64_t tile_stride = 0;
  };

  /// The same. Each tile of each point, and each pixel of the sums, has `width` elements, in whole vectors.
  struct Outputs {
    std::int64_t tiles = 0;
    std::int64_t width = 0;
    const std::int32_t* points = nullptr;
    std::int64_t point_stride = 0;
    std::int32_t* sums = nullptr;
    std::int64_t line_stride = 0;
    bool accumulate = false;
  };

  /// Writes `width` pairs at each point, from two channels' centred weights, which are
  /// [tap][column][channel].
  void (*transform_weights)(const std::int16_t* taps, std::int64_t width, std::int16_t* points,
                            std::int64_t point_stride);
  void (*transform_inputs)(const Inputs&);
  void (*transform_outputs)(const Outputs&);

  template <Isa>
  static const IntegerWinogradKernels& table();
};

}  // namespace strop::cpu
