#include "passes/query.h"

#include <algorithm>
#include <limits>

#include "base/convert.h"
#include "base/error.h"

namespace strop::passes {
namespace {

bool is_discontinuous(const Node& node) {
  if (const auto* cast = node.as<op::Cast>()) {
    return !is_float(cast->dtype);
  }
  const auto* apply = node.as<op::Apply>();
  if (apply == nullptr) {
    return node.as<op::Quantize>() != nullptr;
  }
  switch (apply->function) {
    case Function::floor:
    case Function::ceil:
    case Function::round:
    case Function::sign:
    case Function::modulo:
    case Function::remainder:
      return true;
    default:
      return gives_boolean(apply->function);
  }
}

double guess_at(const Dim& size) {
  constexpr std::int64_t kGuess = 128;
  Bindings guesses;
  for (const SymbolId symbol : size.symbols()) {
    guesses[symbol] = kGuess;
  }
  try {
    return static_cast<double>(std::max<std::int64_t>(size.substitute(guesses).value(), 1));
  } catch (const Error&) {
    return kGuess;  // The guesses break a constraint that the expression holds.
  }
}

}  // namespace

bool applies(const Node* node, Function function) {
  const auto* apply = node != nullptr ? node->as<op::Apply>() : nullptr;
  return apply != nullptr && apply->function == function;
}

bool applies_constant(const Node* node, Function function) {
  return applies(node, function) && node->output()->dtype == DType::f32 && !node->inputs[0]->constant &&
         node->inputs[1]->constant;
}

bool works_per_channel(const Node* node) {
  return node != nullptr && node->as<op::Apply>() != nullptr &&
         std::all_of(node->inputs.begin() + 1, node->inputs.end(),
                     [&](const Value* operand) { return is_per_channel(operand, node->inputs[0]); });
}

bool adds_bias(const Node* node) {
  return applies_constant(node, Function::add) && works_per_channel(node);
}

bool scales_or_shifts(const Node* node) {
  return applies_constant(node, Function::add) || applies_constant(node, Function::multiply);
}

bool casts_from_bytes(const Node* node) {
  return node != nullptr && node->as<op::Cast>() != nullptr && is_byte(node->inputs[0]->dtype);
}

bool casts_to_bytes(const Node* node) {
  return node != nullptr && node->as<op::Cast>() != nullptr && is_byte(node->output()->dtype);
}

Axes normalized_axes(const Node& node) {
  if (const auto* softmax = node.as<op::Softmax>()) {
    return {softmax->axis};
  }
  const auto* normalize = node.as<op::Normalize>();
  return normalize != nullptr ? normalize->axes : Axes();
}

bool takes_epilogue(const Node* node) {
  return node != nullptr && may_have_epilogue(node->op) && node->output()->dtype == DType::f32 &&
         node->epilogue.empty();
}

bool has_constant_weights(const Node* node) {
  if (!takes_epilogue(node) || node->inputs.size() != 2 || !node->inputs[1]->constant) {
    return false;
  }
  const Tensor& weights = *node->inputs[1]->constant;
  return weights.size() > 0 && (node->as<op::MatMul>() == nullptr || weights.rank() == 2);
}

bool multiplies_bytes(const Graph& graph) {
  return std::ranges::any_of(graph.nodes(), [](const Node* node) {
    return is_integer_product(node->op) && is_byte(node->inputs[0]->dtype);
  });
}

bool is_cheap_to_copy(const Value* constant) {
  constexpr std::size_t kSmallBytes = 4096;
  return constant->has_one_use() || constant->constant->byte_size() <= kSmallBytes;
}

bool are_constants(std::span<Value* const> values) {
  return std::ranges::all_of(values, [](const Value* value) { return value->constant.has_value(); });
}

bool is_per_channel(const Value* operand, const Value* x) {
  const Dims& shape = operand->shape;
  if (shape.empty()) {
    return true;
  }
  return operand->rank() <= x->rank() && (shape.back() == 1 || shape.back() == x->shape.back()) &&
         std::all_of(shape.begin(), shape.end() - 1, [](const Dim& size) { return size == 1; });
}

std::optional<Interval> interval_of(const Node* node) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  std::optional<double> low;
  std::optional<double> high;
  if (applies(node, Function::maximum)) {
    low = scalar_of(node->inputs[1]);
    high = kInfinity;
  } else if (applies(node, Function::minimum)) {
    low = -kInfinity;
    high = scalar_of(node->inputs[1]);
  } else if (applies(node, Function::clamp)) {
    low = scalar_of(node->inputs[1]);
    high = scalar_of(node->inputs[2]);
  }
  if (low && high && *low <= *high && node->output()->dtype == DType::f32 &&
      node->output()->shape == node->inputs[0]->shape) {
    return Interval{*low, *high};
  }
  return std::nullopt;
}

bool feeds_discontinuity(const Value* value) {
  constexpr int kMostVisits = 32;
  int visits = 0;
  std::vector<const Value*> reached = {value};
  for (std::size_t next = 0; next < reached.size(); ++next) {
    for (const Node* user : reached[next]->users) {
      if (is_discontinuous(*user)) {
        return true;
      }
      if (++visits == kMostVisits) {
        return false;
      }
      if (is_view(user->op) || holds_any<op::Apply, op::Cast, op::Concat, op::Gather, op::Reduce>(user->op)) {
        reached.push_back(user->output());
      }
    }
  }
  return false;
}

double estimated_size(const Value* value) {
  double elements = 1;
  for (const Dim& size : value->shape) {
    elements *= size.is_constant() ? static_cast<double>(size.value()) : guess_at(size);
  }
  return elements;
}

}  // namespace strop::passes
