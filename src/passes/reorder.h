#pragma once

// What it takes for one node to work on tensors whose axes are in another order.

#include <optional>

#include "graph/builder.h"

namespace strop::passes {

/// The orders of a node's main input and of its output. They differ only for a Reshape.
struct Orders {
  Axes input;
  Axes output;
};

/// The orders that follow from giving `value`, an input or the output of the node, this order. There are
/// none where the node cannot work in it.
std::optional<Orders> orders_for(const Node& node, const Value* value, const Axes& order);

/// The order in which the node then wants one of its inputs.
Axes input_order(const Node& node, const Orders& orders, std::size_t input);

/// Builds the node in those orders, between the Transposes that make it equal to the original.
Value* build_reordered(Builder& builder, const Node& node, const Orders& orders);

}  // namespace strop::passes
