#pragma once

// The simplifications that the builder and `specialize` share.

#include <optional>
#include <span>
#include <vector>

#include "graph/builder.h"

namespace strop {

/// Whether the operator gives its first input unchanged.
bool changes_nothing(const Op& op, std::span<Value* const> inputs, const std::vector<Type>& outputs);

/// The node's outputs, where all that it needs is constant, they have no more elements than the inputs or
/// take at most 4 MiB, and the budget has the steps.
std::optional<std::vector<Tensor>> fold(const Node& node, const std::vector<Type>& outputs,
                                        Evaluator evaluator, FoldingBudget& budget);

/// The outputs of a node without subgraphs, its epilogue included.
std::vector<Tensor> evaluate_node(const Node& node, std::vector<Tensor> inputs, Evaluator evaluator);

/// Binds the symbols that an operator without subgraphs binds, given its results.
void bind_own_symbols(const Op& op, const std::vector<Tensor>& results, Bindings& bindings);

/// The elements must be constants.
Tensor tensor_of(const op::FromDims& op);

}  // namespace strop
