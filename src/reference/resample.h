#pragma once

#include <cstdint>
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
};

Resampling resampling(const op::Resize& resize, int axis, std::int64_t input_size);

}  // namespace strop::reference
