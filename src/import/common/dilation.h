#pragma once

#include <cstdint>
#include <vector>

#include "graph/builder.h"

namespace strop::compose {

/// TensorFlow spells a dilated convolution as SpaceToBatchND, a plain one, and BatchToSpaceND. Where x is the
/// middle step's result, perhaps after arithmetic on each channel, this gives what `batch_to_space` would
/// from one dilated Conv. Otherwise it gives null.
Value* as_dilated_convolution(Builder& b, Value* x, const std::vector<std::int64_t>& blocks,
                              const Dims& crops);

}  // namespace strop::compose
