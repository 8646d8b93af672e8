// Element-wise mathematics, comparisons and activations.

#include <limits>

#include "base/convert.h"
#include "import/common/arithmetic.h"
#include "import/tensorflow/call.h"

namespace strop::tensorflow {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

template <Function function>
Outputs unary(Call& call) {
  return call.builder().apply(function, call.input(0));
}

template <Function function>
Outputs binary(Call& call) {
  return call.builder().apply(function, call.input(0), call.input(1));
}

template <Function function>
Outputs swapped(Call& call) {
  return call.builder().apply(function, call.input(1), call.input(0));
}

template <Value* (*function)(Builder&, Value*)>
Outputs composed(Call& call) {
  return function(call.builder(), call.input(0));
}

template <Value* (*function)(Builder&, Value*, Value*)>
Outputs composed_binary(Call& call) {
  return function(call.builder(), call.input(0), call.input(1));
}

Value* reciprocal(Builder& b, Value* x) {
  return b.divide(1.0, x);
}
Value* complementary_erf(Builder& b, Value* x) {
  return b.subtract(1.0, b.apply(Function::erf, x));
}
Value* relu6(Builder& b, Value* x) {
  return b.clamp(x, 0, 6);
}
Value* plain_elu(Builder& b, Value* x) {
  return compose::elu(b, x);
}
Value* plain_selu(Builder& b, Value* x) {
  return compose::selu(b, x);
}
Value* is_infinite(Builder& b, Value* x) {
  return b.apply(Function::equal, b.apply(Function::abs, x), kInfinity);
}
Value* is_finite(Builder& b, Value* x) {
  return b.apply(Function::less, b.apply(Function::abs, x), kInfinity);
}

Value* squared_difference(Builder& b, Value* x, Value* y) {
  return compose::square(b, b.subtract(x, y));
}

/// `result`, but zero wherever `guard` is.
Value* zero_where_zero(Builder& b, Value* guard, Value* result) {
  return b.select(b.apply(Function::equal, guard, 0.0), b.scalar(0, result->dtype), result);
}

Value* divide_no_nan(Builder& b, Value* x, Value* y) {
  return zero_where_zero(b, y, b.divide(x, y));
}
Value* multiply_no_nan(Builder& b, Value* x, Value* y) {
  return zero_where_zero(b, y, b.multiply(x, y));
}
Value* x_over_y(Builder& b, Value* x, Value* y) {
  return zero_where_zero(b, x, b.divide(x, y));
}
Value* x_log_y(Builder& b, Value* x, Value* y) {
  return zero_where_zero(b, x, b.multiply(x, b.apply(Function::log, y)));
}

Value* truncating_divide(Builder& b, Value* x, Value* y) {
  Value* quotient = b.divide(x, y);
  if (is_integer(x->dtype)) {
    return quotient;
  }
  return b.multiply(b.apply(Function::sign, quotient),
                    b.apply(Function::floor, b.apply(Function::abs, quotient)));
}

Value* equality(Call& call) {
  call.ignore({"incompatible_shape_error"});  // shapes that do not broadcast are an error either way
  return call.builder().apply(Function::equal, call.input(0), call.input(1));
}

Outputs leaky_relu(Call& call) {
  return compose::leaky_relu(call.builder(), call.input(0), call.number("alpha", 0.2));
}

Outputs select_broadcasting(Call& call) {
  return call.builder().select(call.input(0), call.input(1), call.input(2));
}

/// The first Select, where a vector of conditions runs along the first axis.
Outputs select_rows(Call& call) {
  Dims shape = call.input(0)->shape;
  if (shape.size() == 1 && call.input(1)->rank() > 1) {
    shape.resize(call.input(1)->rank(), 1);
  }
  return call.builder().select(call.builder().reshape(call.input(0), shape), call.input(1), call.input(2));
}

Outputs clip_by_value(Call& call) {
  Builder& b = call.builder();
  return b.apply(Function::maximum, b.apply(Function::minimum, call.input(0), call.input(2)), call.input(1));
}

Outputs cast(Call& call) {
  const DType from = call.input(0)->dtype;
  const DType to = call.dtype("DstT");
  const bool narrows = is_float(from) && is_float(to) && size_of(to) < size_of(from);
  require(!call.flag("Truncate") || !narrows, "Truncate is not supported: Strop rounds to the nearest");
  return call.builder().cast(call.input(0), to);
}

/// Counts the boundaries at or below each element.
Outputs bucketize(Call& call) {
  Builder& b = call.builder();
  const auto boundaries = call.get<std::vector<double>>("boundaries");
  Value* passed = b.apply(Function::less_equal, b.constant(Tensor::of({std::ssize(boundaries)}, boundaries)),
                          b.unsqueeze(b.cast(call.input(0), DType::f64), {-1}));
  return b.reduce(op::Reduction::sum, b.cast(passed, DType::i32), {-1}, false);
}

}  // namespace

std::vector<Operation> arithmetic_operations() {
  using enum Function;
  return {
      {"Abs", unary<abs>},
      {"Acos", unary<acos>},
      {"Acosh", unary<acosh>},
      {"Asin", unary<asin>},
      {"Asinh", unary<asinh>},
      {"Atan", unary<atan>},
      {"Atanh", unary<atanh>},
      {"Ceil", unary<ceil>},
      {"Cos", unary<cos>},
      {"Cosh", unary<cosh>},
      {"Erf", unary<erf>},
      {"Erfc", composed<complementary_erf>},
      {"Exp", unary<exp>},
      {"Expm1", composed<compose::expm1>},
      {"Floor", unary<floor>},
      {"Inv", composed<reciprocal>},
      {"Log", unary<log>},
      {"Log1p", composed<compose::log1p>},
      {"Neg", unary<negate>},
      {"Reciprocal", composed<reciprocal>},
      {"Rint", unary<round>},
      {"Round", unary<round>},
      {"Rsqrt", unary<rsqrt>},
      {"Sign", unary<sign>},
      {"Sin", unary<sin>},
      {"Sinh", unary<sinh>},
      {"Sqrt", unary<sqrt>},
      {"Square", composed<compose::square>},
      {"Tan", unary<tan>},

      {"Add", binary<add>},
      {"AddN", [](Call& call) -> Outputs { return compose::fold(call.builder(), add, call.inputs()); }},
      {"AddV2", binary<add>},
      {"Atan2", binary<atan2>},
      {"ClipByValue", clip_by_value},
      {"Div", binary<divide>},
      {"DivNoNan", composed_binary<divide_no_nan>},
      {"FloorDiv", composed_binary<compose::floor_divide>},
      {"FloorMod", binary<modulo>},
      {"Maximum", binary<maximum>},
      {"Minimum", binary<minimum>},
      {"Mod", binary<remainder>},
      {"Mul", binary<multiply>},
      {"MulNoNan", composed_binary<multiply_no_nan>},
      {"Pow", binary<power>},
      {"RealDiv", binary<divide>},
      {"SquaredDifference", composed_binary<squared_difference>},
      {"Sub", binary<subtract>},
      {"TruncateDiv", composed_binary<truncating_divide>},
      {"TruncateMod", binary<remainder>},
      {"Xdivy", composed_binary<x_over_y>},
      {"Xlogy", composed_binary<x_log_y>},
      {"Cast", cast},
  };
}

std::vector<Operation> activation_operations() {
  return {
      {"Elu", composed<plain_elu>},
      {"LeakyRelu", leaky_relu},
      {"Relu", composed<compose::relu>},
      {"Relu6", composed<relu6>},
      {"Selu", composed<plain_selu>},
      {"Sigmoid", unary<Function::sigmoid>},
      {"Softplus", unary<Function::softplus>},
      {"Softsign", composed<compose::softsign>},
      {"Tanh", unary<Function::tanh>},
  };
}

std::vector<Operation> logic_operations() {
  using enum Function;
  return {
      {"BitwiseAnd", binary<bit_and>},
      {"BitwiseOr", binary<bit_or>},
      {"BitwiseXor", binary<bit_xor>},
      {"Bucketize", bucketize},
      {"Equal", [](Call& call) -> Outputs { return equality(call); }},
      {"Greater", swapped<less>},
      {"GreaterEqual", swapped<less_equal>},
      {"Invert", unary<bit_not>},
      {"IsFinite", composed<is_finite>},
      {"IsInf", composed<is_infinite>},
      {"IsNan", unary<is_nan>},
      {"LeftShift", binary<shift_left>},
      {"Less", binary<less>},
      {"LessEqual", binary<less_equal>},
      {"LogicalAnd", binary<bit_and>},
      {"LogicalNot", unary<bit_not>},
      {"LogicalOr", binary<bit_or>},
      {"NotEqual", [](Call& call) -> Outputs { return call.builder().apply(bit_not, equality(call)); }},
      {"RightShift", binary<shift_right>},
      {"Select", select_rows},
      {"SelectV2", select_broadcasting},
  };
}

}  // namespace strop::tensorflow
