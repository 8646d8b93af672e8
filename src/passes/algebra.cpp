#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "base/convert.h"
#include "passes/pattern.h"
#include "passes/query.h"
#include "passes/rules.h"

namespace strop::passes {
namespace {

Patch put_constant_second(Node& node, Builder& builder) {
  const auto* apply = node.as<op::Apply>();
  if (apply == nullptr || !is_commutative(apply->function) || !node.inputs[0]->constant ||
      node.inputs[1]->constant) {
    return {};
  }
  return builder.apply(apply->function, node.inputs[1], node.inputs[0]);
}

bool is_uniform(const Tensor& tensor) {
  const std::size_t element = size_of(tensor.dtype());
  return tensor.size() > 0 &&
         std::memcmp(tensor.data(), tensor.data() + element, tensor.byte_size() - element) == 0;
}

/// The constant with the fewest axes that broadcasts to `tensor`'s elements.
Tensor without_needless_axes(const Tensor& tensor) {
  if (is_uniform(tensor)) {
    return Tensor(tensor.dtype(), {}, tensor.data()).clone();
  }
  const Shape& shape = tensor.shape();
  return tensor.reshaped(
      {std::ranges::find_if(shape, [](std::int64_t size) { return size != 1; }), shape.end()});
}

Patch trim_constant(Node& node, Builder& builder) {
  if (!holds_any<op::Apply, op::Quantize, op::Dequantize>(node.op)) {
    return {};
  }
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    if (!node.inputs[i]->constant || node.inputs[i]->rank() == 0) {
      continue;
    }
    const Tensor trimmed = without_needless_axes(*node.inputs[i]->constant);
    Dims shape = to_dims(trimmed.shape());
    for (std::size_t other = 0; other < node.inputs.size(); ++other) {
      shape = other == i ? shape : broadcast(shape, node.inputs[other]->shape);
    }
    if (trimmed.rank() < node.inputs[i]->rank() && shape == node.output()->shape) {
      std::vector<Value*> inputs = node.inputs;
      inputs[i] = builder.constant(trimmed);
      return builder.emit(node.op, inputs);
    }
  }
  return {};
}

std::optional<double> neutral_element(Function function, DType dtype) {
  switch (function) {
    case Function::bit_and:
      return dtype == DType::boolean ? std::optional(1.0) : std::nullopt;
    case Function::bit_or:
    case Function::add:
    case Function::subtract:
      return 0;
    case Function::multiply:
    case Function::divide:
    case Function::power:
    case Function::prelu:
      return 1;
    case Function::maximum:
      return -std::numeric_limits<double>::infinity();
    case Function::minimum:
      return std::numeric_limits<double>::infinity();
    default:
      return std::nullopt;
  }
}

Patch drop_neutral_operand(Node& node, Builder& builder) {
  const auto* apply = node.as<op::Apply>();
  const std::optional<double> neutral =
      apply != nullptr ? neutral_element(apply->function, node.output()->dtype) : std::nullopt;
  if (!neutral || scalar_of(node.inputs[1]) != neutral) {
    return {};
  }
  return builder.expand(node.inputs[0], node.output()->shape);
}

Patch simplify_select(Node& node, Builder& builder) {
  if (!applies(&node, Function::select)) {
    return {};
  }
  const Value* condition = node.inputs[0];
  if (const std::optional<double> known = scalar_of(condition)) {
    return builder.expand(node.inputs[*known != 0 ? 1 : 2], node.output()->shape);
  }
  if (applies(condition->producer, Function::bit_not)) {
    return builder.select(condition->producer->inputs[0], node.inputs[2], node.inputs[1]);
  }
  return {};
}

Patch subtract_by_adding(Node& node, Builder& builder) {
  if (applies(&node, Function::negate) && node.output()->dtype == DType::f32) {
    return builder.multiply(node.inputs[0], -1.0);
  }
  if (applies_constant(&node, Function::subtract) && is_cheap_to_copy(node.inputs[1])) {
    return builder.add(node.inputs[0], builder.apply(Function::negate, node.inputs[1]));
  }
  return {};
}

Patch divide_by_multiplying(Node& node, Builder& builder) {
  if (!applies_constant(&node, Function::divide) || !is_cheap_to_copy(node.inputs[1])) {
    return {};
  }
  const std::span<const float> divisors = node.inputs[1]->constant->values<const float>();
  if (!std::ranges::all_of(divisors, [](float divisor) { return std::isnormal(1 / divisor); })) {
    return {};
  }
  if (feeds_discontinuity(node.output())) {
    return Patch::declined("the quotient is rounded or compared");
  }
  return builder.multiply(node.inputs[0], builder.divide(1.0, node.inputs[1]));
}

Patch simplify_power(Node& node, Builder& builder) {
  if (!applies_constant(&node, Function::power) || node.inputs[1]->rank() != 0) {
    return {};
  }
  Value* x = node.inputs[0];
  const std::optional<double> exponent = scalar_of(node.inputs[1]);
  if (exponent == 2.0) {
    return builder.multiply(x, x);
  }
  if (exponent == 3.0) {
    return builder.multiply(builder.multiply(x, x), x);
  }
  if (exponent == 0.5 || exponent == -0.5) {
    return builder.apply(exponent == 0.5 ? Function::sqrt : Function::rsqrt, x);
  }
  return exponent == -1.0 ? Patch(builder.divide(1.0, x)) : Patch();
}

Patch simplify_reciprocal(Node& node, Builder& builder) {
  static const Pattern x = anything();
  static const Pattern y = anything();
  static const Pattern formula = (1.0 / call(Function::sqrt, {y})) | (x * (1.0 / y));
  const std::optional<Match> found = match(formula, node);
  if (!found || !found->is_self_contained() || feeds_discontinuity(node.output())) {
    return {};
  }
  Value* dividend = (*found)[x];
  Value* result = dividend != nullptr ? builder.divide(dividend, (*found)[y])
                                      : builder.apply(Function::rsqrt, (*found)[y]);
  return builder.expand(result, node.output()->shape);
}

Patch merge_bounds(Node& node, Builder& builder) {
  const std::optional<Interval> outer = interval_of(&node);
  if (!outer) {
    return {};
  }
  Value* x = node.inputs[0];
  if (const std::optional<Interval> inner = interval_of(x->producer); inner && x->has_one_use()) {
    return builder.clamp(x->producer->inputs[0], std::clamp(inner->low, outer->low, outer->high),
                         std::clamp(inner->high, outer->low, outer->high));
  }
  const bool one_sided = applies(&node, Function::clamp) && std::isinf(outer->high - outer->low);
  return one_sided ? Patch(builder.clamp(x, outer->low, outer->high)) : Patch();
}

bool holds_every_value(DType wide, DType narrow) {
  if (narrow == DType::boolean) {
    return true;
  }
  const bool keeps_sign = is_float(wide) || is_unsigned(narrow) || !is_unsigned(wide);
  const bool keeps_kind = is_float(wide) ? wide != DType::bf16 : is_integer(narrow);
  return size_of(wide) > size_of(narrow) && keeps_sign && keeps_kind;
}

Patch simplify_cast(Node& node, Builder& builder) {
  const auto* cast = node.as<op::Cast>();
  if (cast == nullptr) {
    return {};
  }
  Value* x = node.inputs[0];
  if (x->dtype == cast->dtype) {
    return x;
  }
  if (const Node* inner = produced_by<op::Cast>(x)) {
    Value* source = inner->inputs[0];
    // A float saturates where the integer that it came from would wrap.
    const bool saturates = is_integer(source->dtype) && is_float(x->dtype) && is_integer(cast->dtype);
    if (holds_every_value(x->dtype, source->dtype) && !saturates) {
      return builder.cast(source, cast->dtype);
    }
  }
  // A program can hold a comparison and a select, but not a Cast.
  const Node* comparison = exclusively_produced_by<op::Apply>(x);
  if (comparison != nullptr && cast->dtype == DType::f32 && comparison->inputs[0]->dtype == DType::f32 &&
      x->dtype == DType::boolean) {
    return builder.select(x, builder.scalar(1, DType::f32), builder.scalar(0, DType::f32));
  }
  return {};
}

Patch drop_idle_reduction(Node& node, Builder& /*builder*/) {
  const bool idle = node.as<op::Reduce>() != nullptr && node.inputs[0]->type() == node.output()->type();
  return idle ? Patch(node.inputs[0]) : Patch();
}

Patch merge_reductions(Node& node, Builder& builder) {
  const auto* outer = node.as<op::Reduce>();
  const Node* first = outer != nullptr ? exclusively_produced_by<op::Reduce>(node.inputs[0]) : nullptr;
  if (first == nullptr || first->as<op::Reduce>()->reduction != outer->reduction ||
      !is_float(node.output()->dtype)) {
    return {};
  }
  Axes axes;
  std::ranges::set_union(first->as<op::Reduce>()->axes, outer->axes, std::back_inserter(axes));
  return builder.emit(op::Reduce{outer->reduction, axes}, first->inputs);
}

}  // namespace

Rules algebra_rules() {
  return {
      {"put a constant second", put_constant_second},
      {"trim a constant", trim_constant},
      {"drop a neutral operand", drop_neutral_operand},
      {"simplify a select", simplify_select},
      {"subtract by adding", subtract_by_adding},
      {"divide by multiplying", divide_by_multiplying},
      {"simplify a power", simplify_power},
      {"simplify a reciprocal", simplify_reciprocal},
      {"merge bounds", merge_bounds},
      {"simplify a cast", simplify_cast},
      {"drop an idle reduction", drop_idle_reduction},
      {"merge reductions", merge_reductions},
  };
}

}  // namespace strop::passes
