#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "graph/builder.h"
#include "graph/symbolic.h"

namespace strop {

/// What a Builder knows of its graph, and how that graph reaches into those that enclose it.
class Scope {
 public:
  Scope(Graph& graph, Evaluator evaluator) : graph_(graph), evaluator_(evaluator) {}

  /// The scope of a subgraph. Fails where subgraphs nest too deeply or have been built too often.
  Scope(Graph& subgraph, Scope& parent);

  Graph& graph() const { return graph_; }
  Evaluator evaluator() const { return evaluator_; }
  Scope* parent() const { return parent_; }
  Scope& root() { return parent_ != nullptr ? parent_->root() : *this; }

  /// A graph and its subgraphs share one.
  FoldingBudget& folding_budget() { return root().graph().folding_budget(); }

  /// Simplifies, folds or adds an operator.
  std::vector<Value*> emit(Op op, std::vector<Value*> inputs);

  /// The value as this graph has it. One from outside is captured, or copied where it is known.
  Value* localize(Value* value);

  /// The outermost value that `value` is a capture or a copy of.
  Value* origin(Value* value) const;

  /// The enclosing graph's values that were captured, in the order of their inputs.
  const std::vector<Value*>& captures() const { return captures_; }

  /// The elements of a small tensor, where they are known as expressions.
  std::optional<Fractions> elements_of(Value* value) const;

  /// As Builder's. These are in knowledge.cpp.
  Dims dims_of(Value* integers);
  Tensor constant_of(Value* value, std::string_view what);

  /// Throws NeedsShapes or NeedsValues where knowing the inputs would make the value a constant.
  void ask_to_settle(Value* value) const;

  /// The model's nodes that new nodes come from.
  std::vector<std::string> sources;

  /// In a loop's body, the number of the trip.
  Value* trip = nullptr;

  /// In the root, how many trips have been unrolled anywhere.
  std::int64_t unrolled_trips = 0;

 private:
  std::optional<Fractions> track(const Node& node, const std::vector<Type>& outputs) const;
  std::optional<Dims> dims_of_parts(const Node& node, int depth);
  Dims open_dims_of(Value* integers, int depth);

  Graph& graph_;
  Evaluator evaluator_;
  Scope* parent_ = nullptr;
  std::int64_t subgraphs_built_ = 0;
  std::int64_t operators_emitted_ = 0;
  std::vector<Value*> captures_;
  std::unordered_map<const Value*, Value*> locals_;   ///< by origin
  std::unordered_map<const Value*, Value*> origins_;  ///< by local
  std::unordered_map<const Value*, Fractions> tracked_floats_;
  std::unordered_map<const Value*, Dims> named_elements_;  ///< the symbols that a ToDims binds
  Bindings folded_symbols_;                                ///< those of nodes that folded away
};

}  // namespace strop
