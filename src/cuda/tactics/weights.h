#pragma once

#include "cuda/tactic.h"

namespace strop::cuda {

/// Whether a convolution's or product's weights, and any zero point of theirs, are the same at every shape.
bool has_fixed_weights(const Node& node);

/// Those weights in another type, less any zero point, in the node's shape.
Tensor weights_as(const Node& node, DType dtype);

/// Whether an integer product's fixed weights fit int8 once their zero point is off, whatever they are.
bool has_symmetric_weights(const Node& node);

}  // namespace strop::cuda
