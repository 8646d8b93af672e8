#pragma once

#include <vector>

#include "cpu/machine.h"
#include "cpu/step.h"
#include "plan/placement.h"

namespace strop::cpu {

/// One step that makes all the copies: what is left of Concat, Transpose, Slice, Expand and Reshape.
Step copy_step(const std::vector<Copy>& copies, const Machine& machine);

}  // namespace strop::cpu
