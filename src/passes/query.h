#pragma once

// Questions that rules ask about nodes and values, beyond those in graph/query.h.

#include <optional>
#include <span>

#include "graph/query.h"

namespace strop::passes {

/// The node that gives `value`, if it is a T without an epilogue.
template <class T>
Node* produced_by(const Value* value) {
  Node* node = value->producer;
  return node != nullptr && node->as<T>() != nullptr && node->epilogue.empty() ? node : nullptr;
}

/// As `produced_by`, where the value also has a single use.
template <class T>
Node* exclusively_produced_by(const Value* value) {
  return value->has_one_use() ? produced_by<T>(value) : nullptr;
}

bool applies(const Node* node, Function function);

/// Whether the node is the float32 `function(x, constant)`, with x not constant.
bool applies_constant(const Node* node, Function function);

/// Whether the node is element-wise, and its other operands vary along the first one's last axis at most.
bool works_per_channel(const Node* node);

/// Whether the node adds a float32 constant for each channel.
bool adds_bias(const Node* node);

/// Whether the node adds a float32 constant, or multiplies by one.
bool scales_or_shifts(const Node* node);

bool casts_from_bytes(const Node* node);
bool casts_to_bytes(const Node* node);

/// The axes over which a Softmax or Normalize works; none for other nodes.
Axes normalized_axes(const Node& node);

/// Whether the node may have an epilogue, and has none yet.
bool takes_epilogue(const Node* node);

/// Whether the node is a Conv, ConvTranspose or MatMul with constant float32 weights, and no epilogue.
bool has_constant_weights(const Node* node);

/// Whether any node multiplies bytes by bytes.
bool multiplies_bytes(const Graph& graph);

/// Whether a changed copy of a constant costs little memory: it is small, or the original can be released.
bool is_cheap_to_copy(const Value* constant);

bool are_constants(std::span<Value* const> values);

/// Whether `operand` broadcasts over `x`, and varies along its last axis at most.
bool is_per_channel(const Value* operand, const Value* x);

struct Interval {
  double low = 0;
  double high = 0;
};

/// The bounds of a float32 maximum, minimum or clamp of the node's first input with constant scalars.
std::optional<Interval> interval_of(const Node* node);

/// Whether a floor, a comparison or the like soon reads the value, so that its last bit may matter.
bool feeds_discontinuity(const Value* value);

/// The number of elements, with a guess for each size that is not known. For weighing costs only.
double estimated_size(const Value* value);

}  // namespace strop::passes
