#pragma once

#include <cstdint>

#include "cpu/isa.h"
#include "cpu/kernels/finish.h"
#include "cpu/kernels/toom_cook.h"

namespace strop::cpu {

/// A run of tiles in reading order within one image, and their place in the transformed domain: point p of
/// the i-th lies at `points + p * point_stride + i * tile_stride`, with its channels side by side.
struct TileRun {
  std::int64_t first = 0;
  std::int64_t count = 0;
  std::int64_t across = 1;  ///< tiles in a row of the image
  std::int64_t channels = 0;
  float* points = nullptr;
  std::int64_t point_stride = 0;
  std::int64_t tile_stride = 0;
};

/// The input as one image for each phase of the stride, whose channels lie side by side once transformed.
struct TileSource {
  /// Cell (y, x), counted from the corner of the first tile, lies at `corner + y * row_stride + x *
  /// column_stride` if it is within the bounds, and is otherwise zero.
  struct Phase {
    std::int64_t corner = 0;
    std::int64_t first_row = 0;
    std::int64_t end_row = 0;
    std::int64_t first_column = 0;
    std::int64_t end_column = 0;
  };

  const float* image = nullptr;
  std::int64_t row_stride = 0;
  std::int64_t column_stride = 0;
  const Phase* phases = nullptr;
  std::int64_t phase_count = 1;
  /// The cells of each so many phases adjoin in memory, and can be read as one.
  std::int64_t adjoining = 1;
  const float* zeros = nullptr;  ///< one for each channel
};

/// Output (y, x), if it is within the bounds, is row `y * row_step + x * column_step` of the result and
/// addend.
struct TileTarget {
  float* result = nullptr;
  std::int64_t pitch = 0;
  std::int64_t row_step = 0;
  std::int64_t column_step = 0;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  Finish finish;
};

/// The transforms of one nested algorithm.
struct WinogradForm {
  ToomCook down;
  ToomCook across;
  void (*transform_input)(const TileSource&, const TileRun&);
  void (*transform_output)(const TileRun&, const TileTarget&);
};

/// The products of F(4x4, 3x3) for one vector of outputs, with the weights transformed in registers as they
/// are used. That suits layers with so few tiles that reading fourfold weights would take longer than the
/// products.
struct CompactProduct {
  static constexpr ToomCook kForm = {4, 3};
  /// Tap (y, x) is stored times this to the power y + x, which leaves only additions for the first pair of
  /// points.
  static constexpr double kTapScale = kForm.magnitude(0);
  /// The channels that lie side by side in `inputs`.
  static constexpr std::int64_t kChunk = 16;

  std::int64_t channels = 0;
  const float* inputs = nullptr;  ///< [chunk][point][tile][channel], for WinogradKernels::compact_tiles tiles
  const float* weights = nullptr;  ///< [channel][tap][lane]
  float* products = nullptr;       ///< [point][tile][lane]
  bool accumulate = false;
  const float* upcoming = nullptr;  ///< as many weights again, to prefetch
};

struct WinogradKernels {
  const WinogradForm* forms;
  int form_count;

  int compact_tiles;
  void (*multiply_compact)(const CompactProduct&);

  template <Isa>
  static const WinogradKernels& table();
};

}  // namespace strop::cpu
