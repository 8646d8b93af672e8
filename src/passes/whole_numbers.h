#pragma once

// Which float32 values are known to hold whole numbers, and how large those can be.

#include <optional>

#include "passes/query.h"

namespace strop::passes {

/// The values of an integer type, if float32 holds them all.
std::optional<Interval> range_of(DType dtype);

/// Bounds on a float32 value, if all its elements are whole. It looks at a few nodes only.
std::optional<Interval> whole_number_bounds(const Value* x);

}  // namespace strop::passes
