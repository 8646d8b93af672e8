#pragma once

// Every operator, computed plainly: for constant folding, as the last fallback, and as the tests' oracle.

#include <vector>

#include "graph/graph.h"

namespace strop::reference {

/// Computes an operator whose attributes are constants. Control flow needs `evaluate_graph`.
std::vector<Tensor> evaluate(const Op& op, const std::vector<Tensor>& inputs);

/// As above, followed by an epilogue, whose inputs come after the operator's.
std::vector<Tensor> evaluate_fused(const Op& op, const Program& epilogue, const std::vector<Tensor>& inputs);

/// Computes a graph from its inputs and then its states; gives its outputs and then its next states.
std::vector<Tensor> evaluate_graph(const Graph& graph, const std::vector<Tensor>& inputs);

}  // namespace strop::reference
