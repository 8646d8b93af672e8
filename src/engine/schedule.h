#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <vector>

#include "graph/graph.h"

namespace strop {

/// A graph cut at its dynamic operators. Tensors pass from step to step through numbered slots.
struct Schedule {
  /// Either a stage, which is a graph with no dynamic operator, or one dynamic node.
  struct Step {
    std::shared_ptr<const Graph> stage;
    const Node* node = nullptr;
    std::vector<std::size_t> inputs;
    std::vector<std::size_t> outputs;
    std::vector<std::size_t> releases;  ///< the slots that no later step reads
  };

  /// The first take the graph's arguments; those of constants are filled already.
  std::vector<std::optional<Tensor>> slots;
  std::vector<Step> steps;
  std::vector<std::size_t> results;
};

/// Makes as few stages as the dependencies allow. Nodes keep their ids, and a graph with no dynamic
/// operator is itself the only stage.
Schedule make_schedule(const std::shared_ptr<const Graph>& graph);

/// The graph's inputs and then its states.
std::vector<Value*> arguments_of(const Graph& graph);

/// The graph's outputs and then its next states.
std::vector<Value*> results_of(const Graph& graph);

bool has_dynamic_operator(const Graph& graph);

/// The symbols in the shapes of a graph's inputs, once for each size that depends on them.
std::vector<SymbolId> input_symbols(const Graph& graph);

}  // namespace strop
