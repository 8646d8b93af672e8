#pragma once

#include <string>

#include "graph/graph.h"

namespace strop {

/// What a fused graph holds, as whole lines: the layouts of the images that it takes and gives, its operators
/// by number, and its parameters.
std::string format_contents(const Graph& graph);

}  // namespace strop
