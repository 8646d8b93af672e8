#include "reference/evaluate.h"

#include <algorithm>
#include <map>
#include <utility>

#include "base/error.h"
#include "graph/fold.h"
#include "graph/infer.h"
#include "reference/operators.h"
#include "reference/run_node.h"

namespace strop::reference {
namespace {

template <class Operator>
Tensors compute_any(const Operator& op, const Call& call) {
  if constexpr (std::is_same_v<Operator, op::If> || std::is_same_v<Operator, op::Loop>) {
    fail("control flow can only be evaluated as part of a graph");
  } else {
    return {compute(op, call)};
  }
}

bool is_empty(const Type& type) {
  return is_constant(type.shape) && product(type.shape) == 0;
}

/// Runs one graph, any number of times.
class Interpreter {
 public:
  explicit Interpreter(const Graph& graph)
      : graph_(graph), nodes_(graph.nodes()), last_users_(graph.value_count()) {
    for (const Node* node : nodes_) {
      for (const Value* input : node->inputs) {
        last_users_[input->index] = node;
      }
      for (const Graph* subgraph : subgraphs_of(node->op)) {
        subgraphs_[node].emplace_back(*subgraph);
      }
    }
  }

  /// `bindings` are those of the enclosing graphs.
  Tensors run(const Tensors& inputs, Bindings bindings) const {
    Tensors values(graph_.value_count());
    accept(inputs, values, bindings);
    const auto content = [&](const Value* value) {
      return value->constant ? *value->constant : values[value->index];
    };

    for (const Node* node : nodes_) {
      Tensors operands(node->inputs.size());
      std::ranges::transform(node->inputs, operands.begin(), content);
      const auto run_subgraph = [&](std::size_t which, const Tensors& arguments) {
        return subgraphs_.at(node)[which].run(arguments, bindings);
      };
      const Tensors results = run_node(*node, operands, bindings, run_subgraph);
      for (std::size_t i = 0; i < results.size(); ++i) {
        values[node->outputs[i]->index] = results[i];
      }
      for (const Value* input : node->inputs) {
        if (last_users_[input->index] == node && input->exports == 0) {
          values[input->index] = {};
        }
      }
    }

    Tensors outputs;
    for (const Port& output : graph_.outputs()) {
      outputs.push_back(content(output.value));
    }
    for (const State& state : graph_.states()) {
      outputs.push_back(content(state.next));
    }
    return outputs;
  }

 private:
  void accept(const Tensors& inputs, Tensors& values, Bindings& bindings) const {
    std::vector<Port> ports = graph_.inputs();
    for (const State& state : graph_.states()) {
      ports.push_back({state.name, state.current});
    }
    require(inputs.size() == ports.size(), "the graph takes {} inputs and states, not {}", ports.size(),
            inputs.size());
    for (std::size_t i = 0; i < ports.size(); ++i) {
      const Value& value = *ports[i].value;
      with_context("input '" + ports[i].name + "'", [&] {
        require(inputs[i].dtype() == value.dtype, "it must be {}, not {}", name_of(value.dtype),
                name_of(inputs[i].dtype()));
        bind_symbols(value.shape, inputs[i].shape(), bindings);
      });
      values[value.index] = inputs[i];
    }
  }

  const Graph& graph_;
  std::vector<Node*> nodes_;
  std::vector<const Node*> last_users_;
  std::map<const Node*, std::vector<Interpreter>> subgraphs_;
};

}  // namespace

Tensors evaluate(const Op& op, const Tensors& inputs) {
  const std::vector<Type> outputs = infer(op, types_of(inputs));
  if (outputs.empty() || (!is_dynamic(op) && std::ranges::all_of(outputs, is_empty))) {
    Tensors results;
    for (const Type& output : outputs) {
      results.emplace_back(output.dtype, to_shape(output.shape));
    }
    return results;
  }
  return std::visit([&](const auto& each) { return compute_any(each, {inputs, outputs[0]}); }, op);
}

Tensors evaluate_fused(const Op& op, const Program& epilogue, const Tensors& inputs) {
  if (epilogue.empty()) {
    return evaluate(op, inputs);
  }
  infer_fused(op, epilogue, types_of(inputs));
  return evaluate_node({.op = op, .epilogue = epilogue}, inputs, evaluate);
}

Tensors evaluate_graph(const Graph& graph, const Tensors& inputs) {
  return Interpreter(graph).run(inputs, {});
}

}  // namespace strop::reference
