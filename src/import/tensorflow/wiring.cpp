#include "import/tensorflow/wiring.h"

#include <charconv>

#include "base/error.h"
#include "import/tensorflow/signatures.h"

namespace strop::tensorflow {

std::vector<int> nodes_of(const std::vector<Edge>& edges) {
  std::vector<int> nodes;
  nodes.reserve(edges.size());
  for (const Edge edge : edges) {
    nodes.push_back(edge.node);
  }
  return nodes;
}

std::string_view short_name(std::string_view tensor) {
  const std::size_t colon = tensor.find(':');
  return colon != std::string_view::npos && tensor.substr(colon) == ":0" ? tensor.substr(0, colon) : tensor;
}

Wiring::Wiring(std::span<const NodeDef> nodes, const std::vector<std::string>& given)
    : first_given_(static_cast<int>(nodes.size())) {
  for (const NodeDef& node : nodes) {
    require(nodes_by_name_.emplace(node.name, size()).second, "two nodes are named '{}'", node.name);
    vertices_.push_back({&node});
  }
  for (const std::string& name : given) {
    const NodeDef& definition = given_definitions_.emplace_back(NodeDef{name, "Placeholder"});
    given_by_name_.emplace(short_name(definition.name), size());
    vertices_.push_back({&definition});
  }
  for (Vertex& vertex : vertices_) {
    with_context(describe(*vertex.definition), [&] { connect(vertex); });
  }
}

void Wiring::connect(Vertex& vertex) {
  for (const std::string_view input : vertex.definition->inputs) {
    if (!input.starts_with('^')) {
      vertex.inputs.push_back(find(input));
    } else if (const auto node = nodes_by_name_.find(input.substr(1)); node != nodes_by_name_.end()) {
      vertex.control_inputs.push_back(node->second);
    }
  }
}

Edge Wiring::input(int node, std::size_t index) const {
  if (index >= inputs(node).size()) {
    fail("{}: input {} is missing", describe(this->node(node)), index);
  }
  return inputs(node)[index];
}

Edge Wiring::find(std::string_view tensor) const {
  const auto given = given_by_name_.find(short_name(tensor));
  return given != given_by_name_.end() ? Edge{given->second, 0} : find_producer(tensor);
}

Edge Wiring::find_producer(std::string_view tensor) const {
  const std::size_t first_colon = tensor.find(':');
  const auto found = nodes_by_name_.find(tensor.substr(0, first_colon));
  require(found != nodes_by_name_.end(), "there is no tensor named '{}'", tensor);
  if (first_colon == std::string_view::npos) {
    return {found->second, 0};
  }

  const std::size_t last_colon = tensor.rfind(':');
  const std::string_view digits = tensor.substr(last_colon + 1);
  std::uint16_t index = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), index);
  const bool may_exist = index == 0 || !is_placeholder(node(found->second).operation);
  require(error == std::errc{} && end == digits.end() && may_exist, "there is no tensor named '{}'", tensor);
  if (first_colon == last_colon) {
    return {found->second, index};
  }
  const std::string_view output = tensor.substr(first_colon + 1, last_colon - first_colon - 1);
  return {found->second, output_position(node(found->second).operation, output) + index};
}

Edge Wiring::origin(Edge edge) const {
  std::vector<Edge> path;
  while (!origins_.contains(edge)) {
    origins_[edge] = edge;
    if (hands_on(node(edge.node).operation)) {
      path.push_back(edge);
      edge = input(edge.node, 0);
    }
  }
  const Edge origin = origins_[edge];
  for (const Edge passed : path) {
    origins_[passed] = origin;
  }
  return origin;
}

std::vector<int> post_order(const std::vector<int>& roots,
                            const std::function<std::vector<int>(int node)>& dependencies,
                            const std::function<void(int node)>& on_cycle) {
  struct Visit {
    int node;
    std::vector<int> pending;
    std::size_t next = 0;
  };
  std::vector<int> order;
  std::unordered_map<int, bool> finished;
  std::vector<Visit> stack = {{-1, roots}};
  while (true) {
    Visit& top = stack.back();
    if (top.next < top.pending.size()) {
      const int node = top.pending[top.next++];
      const auto [state, is_new] = finished.emplace(node, false);
      if (is_new) {
        stack.push_back({node, dependencies(node)});
      } else if (!state->second) {
        on_cycle(node);
      }
    } else if (stack.size() == 1) {
      return order;
    } else {
      finished[top.node] = true;
      order.push_back(top.node);
      stack.pop_back();
    }
  }
}

}  // namespace strop::tensorflow
