#pragma once

// Arithmetic on small tensors whose elements are expressions of sizes.

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "graph/builder.h"

namespace strop {

/// The most elements that are tracked in one tensor.
inline constexpr std::int64_t kMostTrackedElements = 128;

/// One element. In an integer or boolean tensor, the denominator is 1. Floats are taken to be exact, which
/// they are while the numerator is below 2^24 and the denominator is a power of two; any other quotient
/// may only be moved, rounded or cast.
struct Fraction {
  Dim numerator;
  std::int64_t denominator = 1;
};

using Fractions = std::vector<Fraction>;

/// The elements of a small constant or of a FromDims, where fractions can hold them.
std::optional<Fractions> fractions_of(const Value& value);

/// The elements of an operator's only output, given those of each input; nothing where they cannot be told.
std::optional<Fractions> evaluate_symbolically(const Op& op, std::span<Value* const> inputs,
                                               const std::vector<Fractions>& elements, const Type& output,
                                               Evaluator evaluator);

}  // namespace strop
