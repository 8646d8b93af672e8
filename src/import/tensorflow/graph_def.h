#pragma once

#include <memory>
#include <string>
#include <vector>

#include "import/model.h"

namespace strop {

/// Parses a frozen TensorFlow graph.
std::unique_ptr<Model> open_graph_def(const Bytes& content);

/// The operations that a GraphDef may hold, sorted.
std::vector<std::string> graph_def_operators();

}  // namespace strop
