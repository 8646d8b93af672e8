#pragma once

#include <compare>
#include <deque>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "import/tensorflow/node_def.h"

namespace strop::tensorflow {

/// One output of one node.
struct Edge {
  int node = 0;
  int output = 0;

  // NOLINTNEXTLINE(modernize-use-nullptr): Clang 14 sees a 0 in the comparison that it generates
  auto operator<=>(const Edge&) const = default;
};

std::vector<int> nodes_of(const std::vector<Edge>& edges);

/// A tensor's name without the ":0" that it may have.
std::string_view short_name(std::string_view tensor);

/// The nodes of a graph or a function by number, with the names of their inputs resolved.
class Wiring {
 public:
  /// The `given` tensors get their values from outside: they are a function's parameters, or what a caller
  /// feeds. Each becomes a node without inputs, numbered after `nodes`, which must outlive this.
  Wiring(std::span<const NodeDef> nodes, const std::vector<std::string>& given);

  int size() const { return static_cast<int>(vertices_.size()); }
  const NodeDef& node(int node) const { return *vertices_[node].definition; }
  const std::vector<Edge>& inputs(int node) const { return vertices_[node].inputs; }
  const std::vector<int>& control_inputs(int node) const { return vertices_[node].control_inputs; }

  /// Fails where the node has no such input.
  Edge input(int node, std::size_t index) const;

  /// The node that stands for a given tensor.
  int given(std::size_t index) const { return first_given_ + static_cast<int>(index); }
  bool is_given(int node) const { return node >= first_given_; }

  /// The edge that carries a tensor, or fails.
  Edge find(std::string_view tensor) const;

  /// The edge of the file's own node, even where the tensor is given.
  Edge find_producer(std::string_view tensor) const;

  /// Where a value comes from, behind the nodes that only hand it on.
  Edge origin(Edge edge) const;

 private:
  struct Vertex {
    const NodeDef* definition = nullptr;
    std::vector<Edge> inputs;
    std::vector<int> control_inputs;
  };

  void connect(Vertex& vertex);

  std::vector<Vertex> vertices_;
  std::deque<NodeDef> given_definitions_;
  std::unordered_map<std::string_view, int> nodes_by_name_;
  std::unordered_map<std::string_view, int> given_by_name_;
  int first_given_ = 0;
  mutable std::map<Edge, Edge> origins_;
};

/// Every node that `roots` lead to, each after its dependencies. `on_cycle`, if it returns, lets the walk go
/// on past a node that depends on itself.
std::vector<int> post_order(const std::vector<int>& roots,
                            const std::function<std::vector<int>(int node)>& dependencies,
                            const std::function<void(int node)>& on_cycle);

}  // namespace strop::tensorflow
