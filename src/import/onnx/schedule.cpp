#include "import/onnx/schedule.h"

#include <memory_resource>
#include <unordered_map>

#include "base/error.h"
#include "import/common/expansion.h"
#include "import/common/unsupported.h"
#include "import/onnx/custom.h"
#include "import/onnx/operators.h"

namespace strop::onnx {

Schedule schedule(const GraphProto& graph, const Names& wanted, const Names& given) {
  std::pmr::monotonic_buffer_resource memory;
  std::pmr::unordered_map<std::string_view, const NodeProto*> producers(graph.nodes.size(), &memory);
  for (const NodeProto& node : graph.nodes) {
    for (const std::string_view output : node.outputs) {
      const bool is_first = output.empty() || producers.emplace(output, &node).second;
      require(is_first, "more than one node makes the tensor '{}'", output);
    }
  }
  for (const std::string_view name : given) {
    producers.erase(name);
  }

  // Depth first, with a stack of our own, since a chain of nodes may be longer than the call stack allows.
  struct Visit {
    const NodeProto* node;
    std::size_t next_operand;
  };
  Schedule result;
  std::vector<Visit> path;
  enum class Mark : std::uint8_t { unseen, open, finished };
  std::vector<Mark> marks(graph.nodes.size());
  const auto mark_of = [&](const NodeProto* node) -> Mark& { return marks[node - graph.nodes.data()]; };
  result.used.reserve(graph.nodes.size() + graph.initializers.size());
  const auto need = [&](std::string_view name) {
    const auto producer = producers.find(name);
    if (!name.empty()) {
      result.used.insert(name);
    }
    if (producer == producers.end()) {
      return;
    }
    if (Mark& mark = mark_of(producer->second); mark == Mark::unseen) {
      mark = Mark::open;
      path.push_back({producer->second, 0});
    } else {
      require(mark == Mark::finished, "the graph has a cycle through the tensor '{}'", name);
    }
  };
  for (const std::string_view name : wanted) {
    need(name);
    while (!path.empty()) {
      const NodeProto& node = *path.back().node;
      const std::size_t index = path.back().next_operand++;
      if (index < node.inputs.size()) {
        need(node.inputs[index]);
      } else if (index - node.inputs.size() < node.captures.size()) {
        need(node.captures[index - node.inputs.size()]);
      } else {
        mark_of(&node) = Mark::finished;
        result.nodes.push_back(&node);
        path.pop_back();
      }
    }
  }
  return result;
}

void require_supported(const ModelProto& model, const Schedule& schedule, const Plugins& plugins) {
  struct Body {
    const GraphProto* graph;
    std::vector<const NodeProto*> nodes;
    const Opsets* opsets;
  };
  std::vector<Body> pending = {{&model.graph, schedule.nodes, &model.opsets}};
  std::unordered_set<const GraphProto*> seen;
  Expansion expansion;
  const auto enter = [&](const Body& caller, const GraphProto& graph, const Opsets* opsets) {
    expansion.add_call(caller.graph, &graph);
    if (seen.insert(&graph).second) {
      pending.push_back({&graph, onnx::schedule(graph, names_of(graph.outputs)).nodes, opsets});
    }
  };

  UnsupportedNodes unsupported;
  while (!pending.empty()) {
    const Body body = std::move(pending.back());
    pending.pop_back();
    expansion.add_nodes(body.graph, body.graph->nodes.size());
    for (const NodeProto* node : body.nodes) {
      if (const FunctionProto* function = find_function(model, *node)) {
        enter(body, function->body, &function->opsets);
      } else if (find_operator(node->domain, node->op_type) == nullptr && !find_custom(plugins, *node)) {
        const auto opset = body.opsets->find(node->domain);
        unsupported.add(node->name, qualified_name(node->domain, node->op_type),
                        opset == body.opsets->end() ? "" : fmt::format("opset {}", opset->second));
      }
      for (const AttributeProto& attribute : node->attributes) {
        if (attribute.graph) {
          enter(body, *attribute.graph, body.opsets);
        }
      }
    }
  }
  unsupported.fail_if_any();
  expansion.require_within_limits(&model.graph);
}

const FunctionProto* find_function(const ModelProto& model, const NodeProto& node) {
  const auto found = model.functions.find({node.domain, node.op_type, node.overload});
  return found == model.functions.end() ? nullptr : &found->second;
}

}  // namespace strop::onnx
