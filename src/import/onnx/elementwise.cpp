// Arithmetic, logic, activations and casts.

#include <limits>

#include "base/convert.h"
#include "import/common/arithmetic.h"
#include "import/common/movement.h"
#include "import/onnx/layers.h"
#include "import/onnx/operators.h"

namespace strop::onnx {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

template <Function function>
Operands unary(Builder& b, Call& call) {
  return {b.apply(function, call.input(0))};
}

template <Value* (*composition)(Builder&, Value*)>
Operands composed(Builder& b, Call& call) {
  return {composition(b, call.input(0))};
}

/// Before opset 7, the second operand could line up with any run of the first one's axes.
Value* second_operand(Builder& b, Call& call) {
  Value* operand = call.input(1);
  if (call.opset() >= 7) {
    return operand;
  }
  call.ignore({"broadcast"});
  const int rank = call.input(0)->rank();
  const int end = call.has("axis") ? normalize_axis(call.integer("axis"), rank) + operand->rank() : rank;
  return b.unsqueeze(operand, axes_between(operand->rank(), operand->rank() + rank - end));
}

template <Function function>
Operands binary(Builder& b, Call& call) {
  return {b.apply(function, call.input(0), second_operand(b, call))};
}

template <Function function>
Operands mirrored(Builder& b, Call& call) {
  return {b.apply(function, second_operand(b, call), call.input(0))};
}

template <Function function>
Operands variadic(Builder& b, Call& call) {
  return {compose::fold(b, function, call.inputs())};
}

Operands mean(Builder& b, Call& call) {
  Value* sum = compose::fold(b, Function::add, call.inputs());
  return {b.divide(sum, static_cast<double>(call.operands().size()))};
}

Operands reciprocal(Builder& b, Call& call) {
  return {b.divide(1.0, call.input(0))};
}

Operands power(Builder& b, Call& call) {
  Value* base = call.input(0);
  Value* exponent = second_operand(b, call);
  const DType common = is_integer(base->dtype) && is_float(exponent->dtype) ? DType::f64 : base->dtype;
  return {b.cast(b.apply(Function::power, b.cast(base, common), b.cast(exponent, common)), base->dtype)};
}

Operands modulo(Builder& b, Call& call) {
  return {b.apply(call.flag("fmod") ? Function::remainder : Function::modulo, call.input(0), call.input(1))};
}

Operands bit_shift(Builder& b, Call& call) {
  const auto shift =
      call.choice<Function>("direction", {{"LEFT", Function::shift_left}, {"RIGHT", Function::shift_right}});
  return {b.apply(shift, call.input(0), call.input(1))};
}

Operands is_infinite(Builder& b, Call& call) {
  Value* x = call.input(0);
  const bool negative = call.flag("detect_negative", true);
  const bool positive = call.flag("detect_positive", true);
  if (!negative && !positive) {
    return {b.filled(0, DType::boolean, x->shape)};
  }
  Value* tested = negative ? b.apply(positive ? Function::abs : Function::negate, x) : x;
  return {b.apply(Function::equal, tested, kInfinity)};
}

Operands where(Builder& b, Call& call) {
  return {b.select(call.input(0), call.input(1), call.input(2))};
}

Operands clip(Builder& b, Call& call) {
  Value* x = call.input(0);
  if (call.opset() < 11) {
    return {b.clamp(x, call.real("min", -kInfinity), call.real("max", kInfinity))};
  }
  Value* low = call.optional_input(1);
  Value* high = call.optional_input(2);
  if (low != nullptr && high != nullptr) {
    return {b.emit(op::Apply{Function::clamp}, {x, as_scalar(b, low), as_scalar(b, high)})};
  }
  x = low != nullptr ? b.apply(Function::maximum, x, as_scalar(b, low)) : x;
  return {high != nullptr ? b.apply(Function::minimum, x, as_scalar(b, high)) : x};
}

Operands image_scaler(Builder& b, Call& call) {
  Value* y = b.multiply(call.input(0), call.real("scale", 1));
  const std::vector<float> bias = call.reals("bias");
  if (bias.empty()) {
    return {y};
  }
  return {b.add(y, b.cast(b.constant(Tensor::of({std::ssize(bias), 1, 1}, bias)), y->dtype))};
}

// Casts --------------------------------------------------------------------------------------------------

Operands cast_to(Builder& b, Call& call, DType dtype) {
  call.ignore({"saturate", "round_mode"});  // they concern only casts to 8-bit floats
  const Operand& x = call.operand(0);
  return {b.cast(x.narrow != nullptr ? x.tensor : call.input(0), dtype)};
}

Operands cast(Builder& b, Call& call) {
  return cast_to(b, call, dtype_from(call.integer("to")));
}

Operands cast_like(Builder& b, Call& call) {
  return cast_to(b, call, call.input(1)->dtype);
}

Operands bit_cast(Builder& b, Call& call) {
  return {b.emit(op::Reinterpret{dtype_from(call.integer("to"))}, {call.input(0)})};
}

// Activations --------------------------------------------------------------------------------------------

Value* swish(Builder& b, Value* x, float alpha) {
  return alpha == 1 ? b.apply(Function::silu, x)
                    : b.multiply(x, b.apply(Function::sigmoid, b.multiply(x, alpha)));
}

Function gelu_form(Call& call) {
  return call.choice<Function>("approximate", {{"none", Function::gelu}, {"tanh", Function::gelu_tanh}});
}

Operands parametric(Builder& b, Call& call) {
  return {activate(b, call, call.op_type(), "", call.input(0))};
}

Operands parametric_relu(Builder& b, Call& call) {
  Value* x = call.input(0);
  Value* slope = call.input(1);
  if (call.opset() < 7 && slope->rank() == 1) {
    slope = compose::per_channel(b, slope, x->rank(), compose::Channels::first);
  }
  return {b.apply(Function::prelu, x, slope)};
}

Operands selu(Builder& b, Call& call) {
  return {compose::selu(b, call.input(0), call.real("alpha", 1.67326319F), call.real("gamma", 1.05070102F))};
}

Operands celu(Builder& b, Call& call) {
  Value* x = call.input(0);
  const float alpha = call.real("alpha", 1);
  Value* wide = at_least_single(b, x);
  return {b.cast(b.select(b.apply(Function::less, wide, 0.0),
                          b.multiply(compose::expm1(b, b.divide(wide, alpha)), alpha), wide),
                 x->dtype)};
}

Operands mish(Builder& b, Call& call) {
  Value* x = call.input(0);
  return {b.multiply(x, b.apply(Function::tanh, b.apply(Function::softplus, x)))};
}

Operands shrink(Builder& b, Call& call) {
  Value* given = call.input(0);
  Value* x = is_float(given->dtype) ? given : b.cast(given, DType::f64);
  const float bias = call.real("bias", 0);
  const float threshold = call.real("lambd", 0.5F);
  Value* above = b.select(b.apply(Function::less, threshold, x), b.subtract(x, bias), b.scalar(0, x->dtype));
  return {b.cast(b.select(b.apply(Function::less, x, -threshold), b.add(x, bias), above), given->dtype)};
}

Operands gelu(Builder& b, Call& call) {
  return {b.apply(gelu_form(call), call.input(0))};
}

template <Function form>
Operands biased_gelu(Builder& b, Call& call) {
  Value* bias = call.optional_input(1);
  return {b.apply(form, bias != nullptr ? b.add(call.input(0), bias) : call.input(0))};
}

Operands bias_split_gelu(Builder& b, Call& call) {
  const std::vector<Value*> halves = compose::split_evenly(b, b.add(call.input(0), call.input(1)), -1, 2);
  return {b.multiply(halves[0], b.apply(Function::gelu, halves[1]))};
}

Operands gated_gelu(Builder& b, Call& call) {
  Value* gate = b.apply(gelu_form(call), at_least_single(b, call.input(0)));
  return {b.cast(b.multiply(gate, at_least_single(b, call.input(1))), call.input(0)->dtype)};
}

Operands plain_swish(Builder& b, Call& call) {
  return {swish(b, call.input(0), call.real("alpha", 1))};
}

Operands quick_gelu(Builder& b, Call& call) {
  return {swish(b, call.input(0), call.real("alpha", 1.702F))};
}

Operands gated_swish(Builder& b, Call& call) {
  return {b.multiply(swish(b, call.input(0), call.real("alpha", 1)), call.input(1))};
}

Operands dropout(Builder& b, Call& call) {
  call.ignore({"ratio", "seed", "is_test"});
  Value* x = call.input(0);
  Value* ratio = call.optional_input(1);
  Value* training = call.optional_input(2);
  Value* kept = b.filled(1, call.opset() < 10 ? x->dtype : DType::boolean, x->shape);
  if (training == nullptr || integer_of(b, training, "training_mode") == 0) {
    return {x, kept};
  }
  const double dropped = ratio != nullptr ? real_of(b, ratio, "ratio") : 0.5;
  kept = b.apply(Function::less_equal, dropped, b.random(x->shape, false));
  return {b.select(kept, b.divide(x, 1 - dropped), b.scalar(0, x->dtype)), kept};
}

constexpr Operator kElementwiseOperators[] = {
    {"Abs", unary<Function::abs>},
    {"Acos", unary<Function::acos>},
    {"Acosh", unary<Function::acosh>},
    {"Add", binary<Function::add>},
    {"Affine", parametric},
    {"And", binary<Function::bit_and>},
    {"Asin", unary<Function::asin>},
    {"Asinh", unary<Function::asinh>},
    {"Atan", unary<Function::atan>},
    {"Atanh", unary<Function::atanh>},
    {"BitCast", bit_cast},
    {"BitShift", bit_shift},
    {"BitwiseAnd", binary<Function::bit_and>},
    {"BitwiseNot", unary<Function::bit_not>},
    {"BitwiseOr", binary<Function::bit_or>},
    {"BitwiseXor", binary<Function::bit_xor>},
    {"Cast", cast},
    {"CastLike", cast_like},
    {"Ceil", unary<Function::ceil>},
    {"Celu", celu},
    {"Clip", clip},
    {"Cos", unary<Function::cos>},
    {"Cosh", unary<Function::cosh>},
    {"Div", binary<Function::divide>},
    {"Dropout", dropout},
    {"Elu", parametric},
    {"Equal", binary<Function::equal>},
    {"Erf", unary<Function::erf>},
    {"Exp", unary<Function::exp>},
    {"Expm1", composed<compose::expm1>},
    {"Floor", unary<Function::floor>},
    {"GeGLU", gated_gelu},
    {"Gelu", gelu},
    {"Greater", mirrored<Function::less>},
    {"GreaterOrEqual", mirrored<Function::less_equal>},
    {"HardSigmoid", parametric},
    {"HardSwish", unary<Function::hard_swish>},
    {"ImageScaler", image_scaler},
    {"IsInf", is_infinite},
    {"IsNaN", unary<Function::is_nan>},
    {"LeakyRelu", parametric},
    {"Less", binary<Function::less>},
    {"LessOrEqual", binary<Function::less_equal>},
    {"Log", unary<Function::log>},
    {"Log1p", composed<compose::log1p>},
    {"Max", variadic<Function::maximum>},
    {"Mean", mean},
    {"Min", variadic<Function::minimum>},
    {"Mish", mish},
    {"Mod", modulo},
    {"Mul", binary<Function::multiply>},
    {"Neg", unary<Function::negate>},
    {"Not", unary<Function::bit_not>},
    {"Or", binary<Function::bit_or>},
    {"PRelu", parametric_relu},
    {"Pow", power},
    {"Reciprocal", reciprocal},
    {"Relu", composed<compose::relu>},
    {"Round", unary<Function::round>},
    {"ScaledTanh", parametric},
    {"Selu", selu},
    {"Shrink", shrink},
    {"Sigmoid", unary<Function::sigmoid>},
    {"Sign", unary<Function::sign>},
    {"Sin", unary<Function::sin>},
    {"Sinh", unary<Function::sinh>},
    {"Softplus", unary<Function::softplus>},
    {"Softsign", composed<compose::softsign>},
    {"Sqrt", unary<Function::sqrt>},
    {"Sub", binary<Function::subtract>},
    {"Sum", variadic<Function::add>},
    {"SwiGLU", gated_swish},
    {"Swish", plain_swish},
    {"Tan", unary<Function::tan>},
    {"Tanh", unary<Function::tanh>},
    {"ThresholdedRelu", parametric},
    {"Where", where},
    {"Xor", binary<Function::bit_xor>},
    {"com.microsoft.BiasAdd", variadic<Function::add>},
    {"com.microsoft.BiasGelu", biased_gelu<Function::gelu>},
    {"com.microsoft.BiasSplitGelu", bias_split_gelu},
    {"com.microsoft.FastGelu", biased_gelu<Function::gelu_tanh>},
    {"com.microsoft.Gelu", unary<Function::gelu>},
    {"com.microsoft.QuickGelu", quick_gelu},
};

}  // namespace

OperatorTable elementwise_operators() {
  return kElementwiseOperators;
}

}  // namespace strop::onnx
