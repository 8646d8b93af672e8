#pragma once

#include <vector>

#include "cpu/tactics/epilogue.h"
#include "cpu/tactics/winograd_shape.h"

namespace strop::cpu {

/// Carries a convolution's tiles into the transformed domain and back. Tiles are counted through the batch.
class WinogradTransforms {
 public:
  /// Where transformed tiles lie; see TileRun.
  struct Points {
    float* data = nullptr;
    std::int64_t point_stride = 0;
    std::int64_t tile_stride = 0;
  };

  WinogradTransforms(const Job& job, const WinogradShape& shape, const WinogradForm& form);

  void input(Range input_tiles, Range channels, Points to, const Frame& frame) const;

  /// Also applies what of the epilogue fits in registers.
  void output(Range tiles, std::int64_t phase, Range columns, Points from, const Frame& frame) const;

  /// Once all phases of the tiles are out. The pixels of interleaved sheets lie apart, so they are left for
  /// the step that `add_last_step` then adds to the job.
  void run_rest_of_epilogue(Range tiles, Range columns, const Frame& frame) const;
  void add_last_step(Job& job) const;

 private:
  /// Where a sheet's first output lies.
  struct Sheet {
    std::int64_t plane = 0;  ///< counted through the batch
    std::int64_t y = 0;
    std::int64_t x = 0;
  };

  Sheet sheet_at(std::int64_t index) const;
  void add_phases(const Sheet& sheet);

  WinogradShape shape_;
  const WinogradForm& form_;
  Layout input_;
  std::int64_t input_pitch_;
  Layout output_;
  std::int64_t output_pitch_;
  Epilogue epilogue_;
  std::vector<TileSource::Phase> phases_;  ///< those of each sheet of an image in turn
  std::vector<float> zeros_;
};

/// The time of both transforms of a whole layer, on one thread.
double transform_seconds(const WinogradShape& shape, const Machine& machine);

}  // namespace strop::cpu
