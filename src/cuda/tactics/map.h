#pragma once

#include "cuda/tactic.h"

namespace strop::cuda {

/// Adds a kernel that writes the formula of `from`, which broadcasts, into `to`.
void add_map(Job& job, const Operand& from, const Formula& formula, const Operand& to);

/// Adds a kernel that copies, and converts if the types differ.
void add_copy(Job& job, const Operand& from, const Operand& to);

/// Adds a kernel that makes a dense copy in another type, whose last axis zeros extend to `length`.
Operand add_staging(Job& job, const Operand& from, DType dtype, std::int64_t length);

}  // namespace strop::cuda
