#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "graph/ops.h"

namespace strop::reference {

/// Resize along one axis as a sparse matrix: output o is the sum, over t below `taps`, of
/// `weights[o * taps + t] * input[positions[o * taps + t]]`. Every position lies within the input.
struct Resampling {
  std::int64_t taps = 1;
  std::vector<std::int64_t> positions;
  std::vector<float> weights;
  std::vector<bool> outside;  ///< outputs that take the extrapolation value instead

  bool is_identity(std::int64_t input_size) const;
};

Resampling resampling(const op::Resize& resize, int axis, std::int64_t input_size);

/// Where CropAndResize samples one of its `outputs` along an axis of `size`, for a box from `begin` to `end`;
/// nothing outside the image. It is computed in float, since its last bit decides that.
inline std::optional<float> crop_position(float begin, float end, std::int64_t output, std::int64_t outputs,
                                          std::int64_t size) {
  const auto last = static_cast<float>(size - 1);
  const float step = outputs > 1 ? (end - begin) * last / static_cast<float>(outputs - 1) : 0;
  const float x =
      outputs > 1 ? begin * last + static_cast<float>(output) * step : 0.5F * (begin + end) * last;
  return x >= 0 && x <= last ? std::optional(x) : std::nullopt;
}

/// The samples that RoiAlign takes in one of the `bins` that divide a box's side, from `begin` to `end`.
struct BinSamples {
  BinSamples(const op::RoiAlign& align, double begin, double end, std::int64_t bin, std::int64_t bins);

  double position(int sample) const { return start + (index + (sample + 0.5) / count) * bin_size; }

  /// A sample that lies further out counts as zero; a nearer one moves to the edge.
  static bool is_inside(double x, std::int64_t size) { return x >= -1 && x <= static_cast<double>(size); }

  double start;
  double index;
  double bin_size;
  double count;
};

}  // namespace strop::reference
