// Operators that make tensors out of attributes, sizes or chance.

#include "import/common/movement.h"
#include "import/onnx/operators.h"

namespace strop::onnx {
namespace {

Operands constant(Builder& b, Call& call) {
  if (call.has("value_int")) {
    return {b.from_dim(call.integer("value_int"))};
  }
  if (call.has("value_float")) {
    return {b.scalar(call.real("value_float", 0), DType::f32)};
  }
  if (call.has("value_ints")) {
    const Integers elements = call.integers("value_ints");
    return {b.constant(Tensor::of({std::ssize(elements)}, elements))};
  }
  if (call.has("value_floats")) {
    const std::vector<float> elements = call.reals("value_floats");
    return {b.constant(Tensor::of({std::ssize(elements)}, elements))};
  }
  require(!call.has("value_string") && !call.has("value_strings"), "strings are not supported");
  return {call.constant(b, call.has("sparse_value") ? "sparse_value" : "value")};
}

Operands constant_of_shape(Builder& b, Call& call) {
  Value* fill = call.has("value") ? as_scalar(b, call.constant(b, "value").plain()) : b.scalar(0, DType::f32);
  return {b.expand(fill, b.dims_of(call.input(0)))};
}

Operands range(Builder& b, Call& call) {
  call.ignore({"stash_type"});
  const auto wide = [&](std::size_t index) { return at_least_single(b, call.input(index)); };
  return {b.cast(compose::range(b, wide(0), wide(1), wide(2)), call.input(0)->dtype)};
}

Operands eye_like(Builder& b, Call& call) {
  const Value* x = call.input(0);
  require_rank(x, 2, "the input");
  Value* offset = b.from_dim(call.integer("k", 0));
  Value* diagonal = compose::band_mask(b, x->shape[0], x->shape[1], offset, offset);
  return {b.cast(diagonal, call.dtype("dtype", x->dtype))};
}

Operands one_hot(Builder& b, Call& call) {
  Value* indices = b.cast(call.input(0), DType::i64);
  const Dim depth = dim_of(b, b.cast(call.input(1), DType::i64));
  indices = b.select(b.apply(Function::less, indices, 0.0), b.add(indices, b.from_dim(depth)), indices);
  Value* off = compose::take(b, call.input(2), 0, 0);
  Value* on = compose::take(b, call.input(2), 0, 1);
  return {compose::one_hot(b, indices, depth, on, off, call.integer("axis", -1))};
}

/// The engine's seed, and not the node's, decides the sequence.
Value* draw(Builder& b, Call& call, const Dims& shape, bool normal) {
  call.ignore({"seed"});
  return b.random(shape, normal);
}

template <bool normal>
Operands random_numbers(Builder& b, Call& call) {
  const Value* like = call.optional_input(0);
  Value* unit = draw(b, call, like != nullptr ? like->shape : to_dims(call.integers("shape")), normal);
  const double offset = call.real(normal ? "mean" : "low", 0);
  const double scale = normal ? call.real("scale", 1) : call.real("high", 1) - offset;
  const DType dtype = call.dtype("dtype", like != nullptr ? like->dtype : DType::f32);
  return {b.cast(b.add(b.multiply(unit, scale), offset), dtype)};
}

Operands bernoulli(Builder& b, Call& call) {
  Value* chance = call.input(0);
  Value* hit = b.apply(Function::less, draw(b, call, chance->shape, false), b.cast(chance, DType::f32));
  return {b.cast(hit, call.dtype("dtype", chance->dtype))};
}

/// A draw's class is the number of running totals that it reaches.
Operands multinomial(Builder& b, Call& call) {
  Value* logits = b.cast(call.input(0), DType::f32);
  require_rank(logits, 2, "the input");
  Value* totals = b.emit(op::Cumulate{.axis = 1}, {b.emit(op::Softmax{1}, {logits})});
  totals = b.unsqueeze(b.divide(totals, b.slice(totals, 1, logits->shape[1] - 1, 1)), {1});
  Value* draws = draw(b, call, {logits->shape[0], call.positive("sample_size", 1), 1}, false);
  Value* reached = b.cast(b.apply(Function::less_equal, totals, draws), call.dtype("dtype", DType::i32));
  return {b.reduce(op::Reduction::sum, reached, {2}, false)};
}

constexpr Operator kGeneratorOperators[] = {
    {"Bernoulli", bernoulli},
    {"Constant", constant},
    {"ConstantOfShape", constant_of_shape},
    {"EyeLike", eye_like},
    {"Multinomial", multinomial},
    {"OneHot", one_hot},
    {"RandomNormal", random_numbers<true>},
    {"RandomNormalLike", random_numbers<true>},
    {"RandomUniform", random_numbers<false>},
    {"RandomUniformLike", random_numbers<false>},
    {"Range", range},
};

}  // namespace

OperatorTable generator_operators() {
  return kGeneratorOperators;
}

}  // namespace strop::onnx
