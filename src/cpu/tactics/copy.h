#pragma once

#include <vector>

#include "cpu/machine.h"
#include "cpu/step.h"
#include "plan/placement.h"

namespace strop::cpu {

/// The same copy with its channels last, if it takes an image to channels first. Its bands are rows of that.
Copy as_image(const Copy& copy);

/// One step that makes all the copies: what is left of Concat, Transpose, Slice, Expand and Reshape.
Step copy_step(const std::vector<Copy>& copies, const Machine& machine);

}  // namespace strop::cpu
