#include "graph/scope.h"

#include <algorithm>
#include <utility>

#include "base/convert.h"
#include "base/error.h"
#include "base/limits.h"
#include "graph/fold.h"
#include "graph/infer.h"
#include "strop/cancel.h"

namespace strop {
namespace {

/// Makes a reshape of a reshape, or a transpose of a transpose, read what the first one reads.
void merge_with_producer(Node& node) {
  const Node* producer = node.inputs.empty() ? nullptr : node.inputs[0]->producer;
  if (producer == nullptr || producer->op.index() != node.op.index() ||
      !holds_any<op::Reshape, op::Transpose>(node.op)) {
    return;
  }
  if (auto* transpose = std::get_if<op::Transpose>(&node.op)) {
    for (int& axis : transpose->permutation) {
      axis = producer->as<op::Transpose>()->permutation[axis];
    }
  }
  node.inputs = producer->inputs;
}

}  // namespace

Scope::Scope(Graph& subgraph, Scope& parent)
    : sources(parent.sources),
      graph_(subgraph),
      evaluator_(parent.evaluator_),
      parent_(&parent),
      folded_symbols_(parent.folded_symbols_) {
  // A body is built again until its types settle, so nested loops multiply the work.
  constexpr std::int64_t kMostSubgraphs = 100'000;

  int depth = 0;
  for (const Scope* outer = parent_; outer != nullptr; outer = outer->parent_) {
    ++depth;
  }
  require(depth <= kDeepestControlFlow, "branches and loops nest too deeply: more than {} levels",
          kDeepestControlFlow);
  require(++root().subgraphs_built_ <= kMostSubgraphs,
          "branches and loops nest too deeply, or number more than {}", kMostSubgraphs);
}

std::vector<Value*> Scope::emit(Op op, std::vector<Value*> inputs) {
  // One node of a model becomes a few operators, but some become as many as their attributes say.
  constexpr std::int64_t kOperatorsPerNode = 4;
  require_node_count(++root().operators_emitted_ / kOperatorsPerNode);
  CancelScope::check();

  Node node = {.op = folded_symbols_.empty() ? std::move(op) : substitute(op, folded_symbols_),
               .inputs = std::move(inputs)};
  for (Value*& input : node.inputs) {
    input = localize(input);
  }
  std::vector<Type> types = infer(node.op, types_of(node.inputs));
  if (!changes_nothing(node.op, node.inputs, types)) {
    merge_with_producer(node);
  }
  if (changes_nothing(node.op, node.inputs, types)) {
    return {node.inputs[0]};
  }

  if (std::optional<std::vector<Tensor>> results = fold(node, types, evaluator_, folding_budget())) {
    bind_own_symbols(node.op, *results, folded_symbols_);
    std::vector<Value*> constants;
    for (Tensor& result : *results) {
      constants.push_back(graph_.add_constant(std::move(result)));
    }
    return constants;
  }

  std::optional<Fractions> elements = track(node, types);
  if (elements && !is_float(types[0].dtype)) {
    op::FromDims from_dims = {types[0].dtype, to_shape(types[0].shape)};
    for (const Fraction& element : *elements) {
      from_dims.elements.push_back(element.numerator);
    }
    return emit(std::move(from_dims), {});
  }

  node.id = graph_.new_id();
  node.sources = sources;
  const Node* added = graph_.add_inferred_node(std::move(node), std::move(types));
  if (elements) {
    tracked_floats_[added->output()] = std::move(*elements);
  }
  return added->outputs;
}

std::optional<Fractions> Scope::track(const Node& node, const std::vector<Type>& outputs) const {
  if (node.inputs.empty() || outputs.size() != 1) {
    return std::nullopt;
  }
  std::vector<Fractions> operands;
  for (Value* input : node.inputs) {
    std::optional<Fractions> elements = elements_of(input);
    if (!elements) {
      return std::nullopt;
    }
    operands.push_back(std::move(*elements));
  }
  return evaluate_symbolically(node.op, node.inputs, operands, outputs[0], evaluator_);
}

std::optional<Fractions> Scope::elements_of(Value* value) const {
  const Value* outermost = origin(value);
  for (const Scope* scope = this; scope != nullptr; scope = scope->parent_) {
    if (const auto found = scope->tracked_floats_.find(outermost); found != scope->tracked_floats_.end()) {
      return found->second;
    }
  }
  return fractions_of(*outermost);
}

Value* Scope::localize(Value* value) {
  require(value != nullptr, "an input is missing");
  if (graph_.owns(value)) {
    return value;
  }
  require(parent_ != nullptr, "a value belongs to another graph");
  Value* outermost = origin(value);
  if (const auto found = locals_.find(outermost); found != locals_.end()) {
    return found->second;
  }

  Value* local = nullptr;
  if (outermost->constant) {
    local = graph_.add_constant(*outermost->constant);
  } else if (outermost->producer != nullptr && holds_any<op::FromDims>(outermost->producer->op)) {
    local = emit(outermost->producer->op, {})[0];
  } else {
    captures_.push_back(parent_->localize(outermost));
    local = graph_.add_input(fmt::format("capture {}", captures_.size() - 1), outermost->type());
  }
  locals_[outermost] = local;
  origins_[local] = outermost;
  return local;
}

Value* Scope::origin(Value* value) const {
  require(value != nullptr, "an input is missing");
  for (const Scope* scope = this; scope != nullptr; scope = scope->parent_) {
    if (const auto found = scope->origins_.find(value); found != scope->origins_.end()) {
      return found->second;
    }
  }
  return value;
}

}  // namespace strop
