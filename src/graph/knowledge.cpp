// What can be known of a value before a run: the part of Scope that looks back at where values come from.

#include <algorithm>
#include <set>
#include <unordered_set>
#include <utility>

#include "base/convert.h"
#include "base/error.h"
#include "base/limits.h"
#include "graph/fold.h"
#include "graph/folding_budget.h"
#include "graph/infer.h"
#include "graph/scope.h"

namespace strop {
namespace {

/// Whether an input is worth lowering the model again for each value that it takes.
using KeyTest = bool (*)(const Value& input);

/// Sizes, axes and pairs of pads look like this; a batch of tokens does not.
bool is_size_like(const Value& input) {
  return !is_float(input.dtype) && is_constant(input.shape) &&
         product(input.shape).value() <= 2 * kMostAxes && (input.rank() <= 1 || input.shape.back() == 2);
}

bool is_attribute_like(const Value& input) {
  constexpr std::int64_t kLargestAttribute = 4096;
  return is_constant(input.shape) ? product(input.shape).value() <= kLargestAttribute : input.rank() <= 1;
}

Dims sizes_in(const Tensor& integers) {
  require(integers.size() <= kMostNodes, "a list of {} sizes is too long", integers.size());
  return to_dims(to_vector<std::int64_t>(integers));
}

/// All that a value follows from.
class Ancestry {
 public:
  Ancestry(const Scope& scope, Value* value, KeyTest is_key) : scope_(scope), is_key_(is_key) {
    root_ = &scope;
    while (root_->parent() != nullptr) {
      root_ = root_->parent();
    }
    visit(value);
    while (!pending_.empty() && !needs_run_) {
      const Node* node = pending_.back();
      pending_.pop_back();
      needs_run_ = holds_any<op::Random>(node->op);
      has_subgraphs_ = has_subgraphs_ || !subgraphs_of(node->op).empty();
      for (const SymbolId symbol : symbols_used_by(*node)) {
        visit(symbol, *node);
      }
      for (Value* input : node->inputs) {
        visit(input);
      }
    }
  }

  /// Throws where more knowledge of the inputs would make the value a constant.
  void ask() const {
    if (needs_run_ || has_subgraphs_) {
      return;
    }
    if (!keys_.empty()) {
      NeedsValues request;
      request.inputs.assign(keys_.begin(), keys_.end());
      throw request;
    }
    if (needs_shapes_) {
      throw NeedsShapes();
    }
  }

  /// Whether only the budget kept the value from being folded.
  bool is_constant() const { return !needs_run_ && !has_subgraphs_ && keys_.empty() && !needs_shapes_; }

  /// For a value that is constant.
  Tensor evaluate(Value* value, FoldingBudget& budget) {
    // A builder makes each node after those that it needs.
    std::vector<const Node*> order(nodes_.begin(), nodes_.end());
    std::ranges::sort(order, {}, &Node::id);
    std::unordered_map<const Value*, Tensor> results;
    const auto content = [&](Value* any) {
      const Value* outermost = scope_.origin(any);
      return outermost->constant ? *outermost->constant : results.at(outermost);
    };
    Bindings bindings;
    for (const Node* node : order) {
      std::vector<Tensor> inputs(node->inputs.size());
      std::ranges::transform(node->inputs, inputs.begin(), content);
      const Node bound = {.op = substitute(node->op, bindings), .epilogue = node->epilogue};
      require(budget.spend(bound.op, inputs, infer_fused(bound.op, bound.epilogue, types_of(inputs))),
              "a size or an attribute takes more work to compute than the limit on constant folding allows");
      const std::vector<Tensor> outputs = evaluate_node(bound, std::move(inputs), scope_.evaluator());
      bind_own_symbols(bound.op, outputs, bindings);
      for (std::size_t i = 0; i < outputs.size(); ++i) {
        results[node->outputs[i]] = outputs[i];
      }
    }
    return content(value);
  }

 private:
  void visit(const Node* node) {
    if (nodes_.insert(node).second) {
      pending_.push_back(node);
    }
  }

  void visit(Value* any) {
    const Value* value = scope_.origin(any);
    if (value->producer != nullptr) {
      visit(value->producer);
    } else if (!value->constant) {
      const std::vector<Port>& inputs = root_->graph().inputs();
      const auto port = std::ranges::find(inputs, value, &Port::value);
      if (port != inputs.end() && is_key_(*value)) {
        keys_.insert(port->name);
      } else {
        needs_run_ = true;
      }
    }
  }

  void visit(SymbolId symbol, const Node& user) {
    for (const Port& input : root_->graph().inputs()) {
      for (const Dim& size : input.value->shape) {
        if (std::ranges::count(size.symbols(), symbol) > 0) {
          needs_shapes_ = true;
          return;
        }
      }
    }
    for (const Scope* scope = &scope_; scope != nullptr; scope = scope->parent()) {
      const std::map<SymbolId, Node*> binders = scope->graph().binders();
      if (const auto binder = binders.find(symbol); binder != binders.end()) {
        visit(binder->second);
        return;
      }
    }
    // What is left belongs to a loop's carried values, or to the inside of the user's subgraphs.
    needs_run_ = needs_run_ || subgraphs_of(user.op).empty();
  }

  const Scope& scope_;
  const Scope* root_;
  KeyTest is_key_;
  std::unordered_set<const Node*> nodes_;
  std::vector<const Node*> pending_;
  std::set<std::string> keys_;
  bool needs_shapes_ = false;
  bool needs_run_ = false;
  bool has_subgraphs_ = false;
};

}  // namespace

void Scope::ask_to_settle(Value* value) const {
  Ancestry(*this, value, is_attribute_like).ask();
}

Tensor Scope::constant_of(Value* value, std::string_view what) {
  require(value != nullptr, "{} is missing", what);
  if (value->constant) {
    return *value->constant;
  }
  Ancestry ancestry(*this, value, is_attribute_like);
  ancestry.ask();
  require(ancestry.is_constant() && evaluator_ != nullptr,
          "{} must be known before the model runs, but is computed from its data", what);
  return ancestry.evaluate(value, folding_budget());
}

Dims Scope::dims_of(Value* integers) {
  require(integers != nullptr, "the sizes are missing");
  require(!is_float(integers->dtype), "sizes must be integers, not {}", name_of(integers->dtype));
  return open_dims_of(origin(integers), 0);
}

Dims Scope::open_dims_of(Value* integers, int depth) {
  if (integers->constant) {
    return sizes_in(*integers->constant);
  }
  const Node* producer = integers->producer;
  if (const auto* from_dims = producer != nullptr ? producer->as<op::FromDims>() : nullptr) {
    return from_dims->elements;
  }
  // The symbols belong to the graph that has the value, so that all of its subgraphs share them.
  if (!graph_.owns(integers) && parent_ != nullptr) {
    return parent_->open_dims_of(integers, depth);
  }
  if (const auto named = named_elements_.find(integers); named != named_elements_.end()) {
    return named->second;
  }

  Ancestry ancestry(*this, integers, is_size_like);
  ancestry.ask();
  if (ancestry.is_constant() && evaluator_ != nullptr) {
    return sizes_in(ancestry.evaluate(integers, folding_budget()));
  }
  const std::int64_t count = element_count(to_shape(integers->shape));
  require(count <= kMostTrackedElements, "{} sizes are computed from data, but the most is {}", count,
          kMostTrackedElements);
  if (std::optional<Dims> parts = producer != nullptr ? dims_of_parts(*producer, depth) : std::nullopt) {
    return std::move(*parts);
  }
  Dims symbols;
  for (std::int64_t i = 0; i < count; ++i) {
    symbols.push_back(Dim::integer_symbol(fmt::format("{}[{}]", sources.empty() ? "size" : sources[0], i)));
  }
  emit(op::ToDims{symbols}, {integers});
  return named_elements_[integers] = symbols;
}

/// Looks through a node that only lines its inputs' elements up, so that those which are known stay so.
std::optional<Dims> Scope::dims_of_parts(const Node& node, int depth) {
  constexpr int kDeepest = 8;

  const auto* concat = node.as<op::Concat>();
  const bool widens = node.as<op::Cast>() != nullptr && node.inputs[0]->dtype == DType::i32 &&
                      node.output()->dtype == DType::i64;
  const bool reshapes = node.as<op::Reshape>() != nullptr && is_constant(node.inputs[0]->shape);
  if (depth == kDeepest || !(widens || reshapes || (concat != nullptr && concat->axis == 0))) {
    return std::nullopt;
  }
  Dims elements;
  for (Value* part : node.inputs) {
    std::ranges::move(open_dims_of(origin(part), depth + 1), std::back_inserter(elements));
  }
  return elements;
}

}  // namespace strop
