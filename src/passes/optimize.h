#pragma once

#include "base/log.h"
#include "graph/graph.h"

namespace strop {

/// Runs every pass, on subgraphs too. The result computes the same function through the same ports. The
/// log gets the layer count after each pass, and what was fused.
Graph optimize(Graph graph, const Log& log = {});

}  // namespace strop
