#pragma once

#include "cuda/tactic.h"

namespace strop::cuda {

/// Adds a kernel that sums `parts` over its first axis, and writes the formula of that into `to`.
void add_summation(Job& job, const Operand& parts, const Formula& formula, const Operand& to);

/// Adds a softmax along the last axis. With `zeroes_masked`, a line of minus infinity gives zeros.
void add_softmax(Job& job, const Operand& from, const Operand& to, bool zeroes_masked);

}  // namespace strop::cuda
