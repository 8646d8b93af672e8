#pragma once

#include "graph/graph.h"

namespace strop {

/// Whether a value comes from a ReLU, perhaps through pooling or a reshape, and so has many zeros.
bool is_rectified(const Value& value);

}  // namespace strop
