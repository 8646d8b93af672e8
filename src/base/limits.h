#pragma once

// The limits on a model, in any format. docs/limits.md states them. Each lies well above what real models
// need, and bounds the stack, the time or the arithmetic that a file can ask for.

#include <cstdint>

namespace strop {

/// The most elements of one tensor. Sums of a great many sizes in bytes still fit 64 bits.
inline constexpr std::int64_t kMostElements = std::int64_t{1} << 40;

/// The most nodes of a model, where a function's count once for each call.
inline constexpr std::int64_t kMostNodes = 2'000'000;

/// The most pieces that one node is lowered to: the parts of a split, or the taps of a window that is spelled
/// out.
inline constexpr std::int64_t kMostParts = 1 << 16;

/// How deeply branches and loops may nest.
inline constexpr int kDeepestControlFlow = 32;

/// How deeply functions and subgraphs may nest in a file, including those that lowering inlines.
inline constexpr int kDeepestNesting = 100;

/// Fails where a model has more than kMostNodes.
void require_node_count(std::int64_t count);

/// Fails unless `count` is from 0 to kMostParts.
void require_part_count(std::int64_t count);

/// Fails where functions and subgraphs lie deeper than kDeepestNesting.
void require_nesting(int depth);

}  // namespace strop
