#pragma once

// Questions that passes and back ends both ask, each about a family of operators.

#include <cstdint>
#include <optional>

#include "graph/graph.h"

namespace strop {

/// So many products of centred bytes always fit an int32.
inline constexpr std::int64_t kMostByteProducts = std::int64_t{1} << 15;

/// The most samples that RoiAlign takes along a side of one bin.
inline constexpr double kMostBinSamples = 1024;

/// Whether the operator gives elements of its one input, at regular strides.
bool is_view(const Op& op);

bool is_max_pooling(const Op& op);

/// Whether it is a Pool or Resize whose every result is one of its inputs: the same one, whatever rising
/// function is applied to them first.
bool picks_pixels(const Op& op);

bool may_have_epilogue(const Op& op);

/// Whether it is a matrix product, float or integer.
bool is_matrix_product(const Op& op);

/// Whether it is such a product, with `transpose_b`.
bool has_transposed_weights(const Op& op);

/// The window of a convolution of any kind, or of a pooling; null for other operators.
const Window* window_of(const Op& op);

/// Whether a node of fixed shapes has a window, strides and pads in proportion to its tensors. Tactics list a
/// window's taps and copy the input with its padding, which a model can make vast; the reference visits only
/// the taps that fall on the input.
bool has_proportionate_window(const Node& node);

/// The groups of a convolution of any kind; 1 for other operators.
std::int64_t groups_of(const Op& op);

/// The cells from a window's first tap to its last.
inline std::int64_t span_of(const WindowAxis& axis) {
  return (axis.size - 1) * axis.dilation + 1;
}

inline std::int64_t gate_count(op::Cell cell) {
  return cell == op::Cell::lstm ? 4 : 3;
}

/// The most products in one result of a convolution or a matrix product.
Dim terms_in_sum(const Node& node);

/// The element of a constant that has exactly one.
std::optional<double> scalar_of(const Value* value);

}  // namespace strop
