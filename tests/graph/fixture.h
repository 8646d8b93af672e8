#pragma once

#include "graph/builder.h"
#include "reference/evaluate.h"
#include "support/expect.h"

namespace strop::test {

using Values = std::vector<Value*>;

/// An empty graph, its builder, and two sizes.
class GraphFixture : public testing::Test {
 protected:
  Value* input(const Dims& shape, DType dtype = DType::f32) {
    return graph.add_input("x" + std::to_string(graph.inputs().size()), {dtype, shape});
  }

  void finish(const Values& outputs) {
    for (Value* output : outputs) {
      graph.add_output("y" + std::to_string(graph.outputs().size()), output);
    }
    graph.remove_unused();
    verify(graph);
  }

  std::vector<Tensor> run(const std::vector<Tensor>& inputs) const {
    return reference::evaluate_graph(graph, inputs);
  }

  Graph specialized(std::int64_t n_value, std::int64_t m_value = 1) const {
    Graph result =
        specialize(graph, {{n.symbols()[0], n_value}, {m.symbols()[0], m_value}}, reference::evaluate);
    verify(result);
    return result;
  }

  /// The names of the operators, in order.
  static std::string operators(const Graph& any) {
    std::string names;
    for (const Node* node : any.nodes()) {
      names += (names.empty() ? "" : " ") + std::string(name_of(node->op));
    }
    return names;
  }

  /// The inputs whose values `action` asks for.
  static std::vector<std::string> inputs_asked_by(const std::function<void()>& action) {
    try {
      action();
    } catch (const NeedsValues& request) {
      return request.inputs;
    }
    return {};
  }

  Graph graph;
  Builder builder = Builder(graph, reference::evaluate);
  const Dim n = Dim::size_symbol("n");
  const Dim m = Dim::size_symbol("m");
};

}  // namespace strop::test
