// `specialize`, which graph/builder.h declares.

#include <algorithm>
#include <utility>

#include "base/convert.h"
#include "base/error.h"
#include "graph/builder.h"
#include "graph/fold.h"
#include "graph/infer.h"

namespace strop {
namespace {

/// Copies the nodes of one graph into another. A folded node may add to the bindings.
class Specializer {
 public:
  Specializer(const Graph& source, Graph& target, Bindings& bindings, Evaluator evaluator)
      : source_(source),
        target_(target),
        bindings_(bindings),
        evaluator_(evaluator),
        copies_(source.value_count()) {}

  void set_copy(const Value* value, Value* copy) { copies_[value->index] = copy; }

  Value* copy_of(const Value* value) {
    Value*& copy = copies_[value->index];
    if (copy == nullptr) {
      copy = target_.add_constant(value->constant.value());
      copy->specialized = value->specialized;
    }
    return copy;
  }

  void copy_nodes() {
    for (const Node* node : source_.nodes()) {
      try {
        const std::vector<Value*> outputs = copy_node(*node);
        for (std::size_t i = 0; i < outputs.size(); ++i) {
          set_copy(node->outputs[i], outputs[i]);
        }
      } catch (const Error& error) {
        fail("node '{}': {}", node->name(), error.what());
      }
    }
  }

 private:
  std::vector<Value*> copy_node(const Node& original) {
    Node node = {.id = original.id, .op = substitute(original.op, bindings_), .epilogue = original.epilogue};
    node.inputs.reserve(original.inputs.size());
    for (const Value* input : original.inputs) {
      node.inputs.push_back(copy_of(input));
    }
    if (auto* branch = std::get_if<op::If>(&node.op)) {
      if (std::optional<std::vector<Value*>> outputs = inline_branch(*branch, node.inputs)) {
        return std::move(*outputs);
      }
      branch->then_branch = copy_subgraph(branch->then_branch);
      branch->else_branch = copy_subgraph(branch->else_branch);
    } else if (auto* loop = std::get_if<op::Loop>(&node.op)) {
      loop->body = copy_subgraph(loop->body);
    }

    std::vector<Type> types = infer_fused(node.op, node.epilogue, types_of(node.inputs));
    if (changes_nothing(node.op, node.inputs, types)) {
      return {node.inputs[0]};
    }
    if (std::optional<std::vector<Tensor>> results =
            fold(node, types, evaluator_, target_.folding_budget())) {
      bind_own_symbols(node.op, *results, bindings_);
      std::vector<Value*> outputs;
      for (Tensor& result : *results) {
        outputs.push_back(target_.add_constant(std::move(result)));
        outputs.back()->specialized = true;
      }
      return outputs;
    }
    node.sources = original.sources;
    return target_.add_inferred_node(std::move(node), std::move(types))->outputs;
  }

  /// Gives nothing where the condition is open, or a size that the If binds would stay open.
  std::optional<std::vector<Value*>> inline_branch(const op::If& op, const std::vector<Value*>& inputs) {
    if (!inputs[0]->constant) {
      return std::nullopt;
    }
    const Graph& chosen = to_vector<bool>(*inputs[0]->constant).at(0) ? *op.then_branch : *op.else_branch;
    Bindings bindings = bindings_;
    Specializer inner(chosen, target_, bindings, evaluator_);
    for (std::size_t i = 0; i < chosen.inputs().size(); ++i) {
      inner.set_copy(chosen.inputs()[i].value, inputs[i + 1]);
    }
    inner.copy_nodes();

    std::vector<Value*> outputs;
    for (const Port& port : chosen.outputs()) {
      Value* output = inner.copy_of(port.value);
      const Dims& declared = op.results[outputs.size()].shape;
      if (is_constant(output->shape)) {
        bind_symbols(declared, to_shape(output->shape), bindings);
      } else if (output->shape != declared) {
        return std::nullopt;
      }
      outputs.push_back(output);
    }
    bindings_ = std::move(bindings);
    return outputs;
  }

  std::shared_ptr<const Graph> copy_subgraph(const std::shared_ptr<const Graph>& subgraph) {
    try {
      return std::make_shared<const Graph>(specialize(*subgraph, bindings_, evaluator_));
    } catch (const Error&) {
      return subgraph;  // it fails again if a run ever reaches it
    }
  }

  const Graph& source_;
  Graph& target_;
  Bindings& bindings_;
  Evaluator evaluator_;
  std::vector<Value*> copies_;
};

}  // namespace

Graph specialize(const Graph& graph, const Bindings& bindings, Evaluator evaluator) {
  Graph result = graph.relative();
  Bindings known = bindings;
  Specializer specializer(graph, result, known, evaluator);
  for (const Port& input : graph.inputs()) {
    Type type = {input.value->dtype, substitute(input.value->shape, bindings)};
    specializer.set_copy(input.value, result.add_input(input.name, std::move(type), input.quantization));
  }
  for (const State& state : graph.states()) {
    specializer.set_copy(state.current, result.add_state(state.name, state.initial));
  }
  specializer.copy_nodes();
  for (const Port& output : graph.outputs()) {
    result.add_output(output.name, specializer.copy_of(output.value), output.quantization);
  }
  for (const State& state : graph.states()) {
    result.set_next_state(specializer.copy_of(state.current), specializer.copy_of(state.next));
  }
  result.remove_unused();
  return result;
}

}  // namespace strop
