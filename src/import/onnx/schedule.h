#pragma once

#include <string_view>
#include <unordered_set>
#include <vector>

#include "graph/plugins.h"
#include "import/onnx/proto.h"

namespace strop::onnx {

/// The part of a graph that some of its tensors need.
struct Schedule {
  /// Each after those that feed it, in whatever order the file has them.
  std::vector<const NodeProto*> nodes;
  /// The tensors that are wanted, or that those nodes read.
  std::unordered_set<std::string_view> used;
};

/// What `wanted` needs, where the tensors in `given` come from elsewhere. Fails on a cycle.
Schedule schedule(const GraphProto& graph, const Names& wanted, const Names& given = {});

/// Fails, listing them all, where the nodes, their subgraphs or their functions use unknown operators.
void require_supported(const ModelProto& model, const Schedule& schedule, const Plugins& plugins);

/// The model's own definition of the node's operator, or null.
const FunctionProto* find_function(const ModelProto& model, const NodeProto& node);

}  // namespace strop::onnx
