#include "reference/evaluate.h"

#include <algorithm>
#include <utility>

#include "base/convert.h"
#include "base/error.h"
#include "graph/fold.h"
#include "graph/infer.h"
#include "reference/operators.h"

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

template <class T>
T only_element(const Tensor& tensor) {
  return to_vector<T>(tensor).at(0);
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
      const Tensors results =
          with_context("node '" + node->name() + "'", [&] { return run_node(*node, operands, bindings); });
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

  static Tensors run_node(const Node& node, const Tensors& inputs, Bindings& bindings) {
    const Op op = substitute(node.op, bindings);
    Tensors results;
    if (const auto* branch = std::get_if<op::If>(&op)) {
      const Graph& chosen = only_element<bool>(inputs[0]) ? *branch->then_branch : *branch->else_branch;
      results = Interpreter(chosen).run({inputs.begin() + 1, inputs.end()}, bindings);
    } else if (const auto* loop = std::get_if<op::Loop>(&op)) {
      results = run_loop(*loop, inputs, bindings);
    } else {
      results = evaluate_fused(op, node.epilogue, inputs);
      bind_own_symbols(op, results, bindings);
    }
    for (std::size_t i = 0; i < results.size(); ++i) {
      bind_symbols(node.outputs[i]->shape, results[i].shape(), bindings);
    }
    return results;
  }

  static Tensors run_loop(const op::Loop& loop, const Tensors& inputs, const Bindings& bindings) {
    const Interpreter body(*loop.body);
    const auto limit = only_element<std::int64_t>(inputs[0]);
    bool going = only_element<bool>(inputs[1]);
    Tensors arguments(inputs.begin() + 1, inputs.end());
    std::vector<Tensors> stacks(loop.results.size() - loop.carried_count);
    for (std::int64_t trip = 0; going && trip < limit; ++trip) {
      arguments[0] = Tensor::of<std::int64_t>({}, {trip});
      const Tensors outputs = body.run(arguments, bindings);
      going = only_element<bool>(outputs[0]);
      std::copy_n(outputs.begin() + 1, loop.carried_count, arguments.begin() + 1);
      for (std::size_t i = 0; i < stacks.size(); ++i) {
        const Tensor& item = outputs[1 + loop.carried_count + i];
        Shape shape = item.shape();
        shape.insert(shape.begin(), 1);
        stacks[i].push_back(item.reshaped(shape));
      }
    }

    Tensors results(arguments.begin() + 1, arguments.begin() + 1 + loop.carried_count);
    for (const Tensors& stack : stacks) {
      results.push_back(stack.empty() ? empty_stack(loop.results[results.size()])
                                      : evaluate(op::Concat{0}, stack)[0]);
    }
    return results;
  }

  /// Sizes that only a trip would have told are zero.
  static Tensor empty_stack(const Type& type) {
    Shape shape;
    for (const Dim& size : type.shape) {
      shape.push_back(size.is_constant() && !shape.empty() ? size.value() : 0);
    }
    return {type.dtype, shape};
  }

  const Graph& graph_;
  std::vector<Node*> nodes_;
  std::vector<const Node*> last_users_;
};

std::vector<Type> types_of_tensors(const Tensors& tensors) {
  std::vector<Type> types;
  for (const Tensor& tensor : tensors) {
    types.push_back({tensor.dtype(), to_dims(tensor.shape())});
  }
  return types;
}

}  // namespace

Tensors evaluate(const Op& op, const Tensors& inputs) {
  const std::vector<Type> outputs = infer(op, types_of_tensors(inputs));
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
  infer_fused(op, epilogue, types_of_tensors(inputs));
  return evaluate_node({.op = op, .epilogue = epilogue}, inputs, evaluate);
}

Tensors evaluate_graph(const Graph& graph, const Tensors& inputs) {
  return Interpreter(graph).run(inputs, {});
}

}  // namespace strop::reference
