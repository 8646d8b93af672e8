#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "graph/graph.h"

namespace strop::reference {

/// Runs one of a node's subgraphs, by its place in `subgraphs_of`, from its inputs to its outputs.
using RunSubgraph = std::function<std::vector<Tensor>(std::size_t which, const std::vector<Tensor>& inputs)>;

/// Computes any node of a running graph, control flow included, and binds the symbols that are its own.
/// Errors name the node.
std::vector<Tensor> run_node(const Node& node, const std::vector<Tensor>& inputs, Bindings& bindings,
                             const RunSubgraph& run_subgraph);

}  // namespace strop::reference
