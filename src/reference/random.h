#pragma once

#include <cstdint>
#include <span>

#include "graph/ops.h"

namespace strop::reference {

/// Random's results from position `first` on, which is even. The key has two elements.
void fill_random(const op::Random& random, const std::int64_t* key, std::int64_t first,
                 std::span<float> numbers);

}  // namespace strop::reference
