#pragma once

#include <vector>

#include "graph/ops.h"

namespace strop {

/// The types of an operator's outputs. Fails, saying why, on inputs or attributes that are known not to
/// fit. With constant sizes everything is known, so kernels may trust what has passed.
std::vector<Type> infer(const Op& op, const std::vector<Type>& inputs);

/// As above, for an operator and its epilogue, whose inputs come after the operator's.
std::vector<Type> infer_fused(const Op& op, const Program& epilogue, std::vector<Type> inputs);

/// The number of positions that a window takes along an input of `size`.
Dim output_size(const WindowAxis& axis, const Dim& size);

}  // namespace strop
