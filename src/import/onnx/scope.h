#pragma once

#include <cstdint>
#include <memory_resource>
#include <string>
#include <string_view>
#include <unordered_map>

#include "base/memory.h"
#include "import/onnx/call.h"
#include "import/onnx/schedule.h"

namespace strop::onnx {

/// The names of one graph, subgraph or function body, and the walk that gives each its meaning.
class Scope {
 public:
  /// What all the scopes of one lowering share.
  struct Shared {
    const ModelProto& model;
    const TensorStore& tensors;
    const Plugins& plugins;
    bool inputs_are_fixed = true;  ///< no size of the model's inputs is open
    std::int64_t nodes_lowered = 0;
    /// Keeps the names from among the graph's nodes, where they would leave holes.
    std::pmr::unsynchronized_pool_resource name_memory = {};
  };

  /// The scope of the model's main graph.
  explicit Scope(Shared& shared);

  /// The first definition of a name stands, so an input overrides an initialiser or a node's output.
  void define(std::string_view name, Operand operand);

  const Operand& find(std::string_view name) const;

  /// Lowers the scheduled nodes of a graph whose inputs are defined.
  void lower(Builder& b, const GraphProto& graph, const Schedule& schedule);

  Operands lower_subgraph(Builder& b, const GraphProto& graph, const Operands& inputs) const;

  Operand constant(Builder& b, const TensorProto& tensor) const;

  /// The node's name, after those of the function calls that led to it.
  std::string source_name(const NodeProto& node) const;

 private:
  /// A scope within this one that has no names of its own yet.
  Scope nested() const;

  Operands lower_body(Builder& b, const GraphProto& graph, const Operands& inputs);
  Operands lower_node(Builder& b, const NodeProto& node) const;
  Operands lower_operator(Builder& b, const NodeProto& node, Operands inputs) const;
  Operands expand(Builder& b, const NodeProto& node, const FunctionProto& function, Operands inputs) const;
  Attributes attributes_of(const NodeProto& node) const;
  std::int64_t opset_of(const NodeProto& node) const;

  Shared& shared_;
  const Scope* parent_ = nullptr;
  int depth_ = 0;
  const Opsets* opsets_;
  /// Within a function: the attributes of the call, and the call's name with a slash.
  Attributes arguments_;
  std::string prefix_;
  std::pmr::unordered_map<std::string_view, Operand> operands_{&shared_.name_memory};
  Reservation sequences_;  ///< each name has its own copy
};

}  // namespace strop::onnx
