#pragma once

#include <cstddef>
#include <set>

#include "graph/graph.h"
#include "plan/weight_store.h"

namespace strop {

/// The elements of the constants that nothing reads while the store stands in for them: large weights that
/// are packed for every node that uses them.
std::set<const std::byte*> spare_weights(const Graph& graph, const WeightStore& store);

}  // namespace strop
