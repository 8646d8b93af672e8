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

/// Cell (y, x), counted from the corner of the first tile, lies at `corner + y * row_stride + x *
/// column_stride` if it is within the bounds, and is otherwise zero.
struct TileSource {
  const float* corner = nullptr;
  std::int64_t row_stride = 0;
  std::int64_t column_stride = 0;
  std::int64_t first_row = 0;
  std::int64_t end_row = 0;
  std::int64_t first_column = 0;
  std::int64_t end_column = 0;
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

struct WinogradKernels {
  const WinogradForm* forms;
  int form_count;

  template <Isa>
  static const WinogradKernels& table();
};

}  // namespace strop::cpu
