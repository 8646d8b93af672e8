#pragma once

#include "graph/graph.h"

namespace strop {

/// Fails, naming the node, where one tensor of a graph of fixed shapes would pass the memory limit by itself.
/// That spares tuning and packing for a plan that could never run, and keeps its sums of bytes from overflow.
void require_tensors_fit_memory(const Graph& graph);

}  // namespace strop
