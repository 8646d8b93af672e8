// Operations that make tensors up, describe them, or hand them on unchanged.

#include "import/common/movement.h"
#include "import/tensorflow/call.h"

namespace strop::tensorflow {
namespace {

Outputs constant_tensor(Call& call) {
  call.ignore({"dtype"});
  return call.builder().constant(decode(call.get<EncodedTensor>("value")));
}

/// Checks and printing leave the values as they are.
Outputs unchanged(Call& call) {
  call.ignore({"message", "first_n", "summarize", "shape", "dtype"});
  return Operands{call.operand(0)};
}

/// The shape of a real or a complex tensor.
Dims shape_of(const Operand& operand) {
  if (const auto* complex = std::get_if<Complex>(&operand)) {
    return {complex->pairs->shape.begin(), complex->pairs->shape.end() - 1};
  }
  return as_tensor(operand)->shape;
}

Outputs shapes(Call& call) {
  const DType dtype = call.dtype("out_type", DType::i32);
  std::vector<Value*> results;
  for (std::size_t i = 0; i < std::max<std::size_t>(call.operands().size(), 1); ++i) {
    results.push_back(call.builder().from_dims(shape_of(call.operand(i)), dtype));
  }
  return results;
}

Outputs element_total(Call& call) {
  return call.builder().from_dim(product(shape_of(call.operand(0))), call.dtype("out_type", DType::i32));
}

Outputs rank(Call& call) {
  return call.builder().from_dim(std::ssize(shape_of(call.operand(0))), DType::i32);
}

Outputs broadcast_shapes(Call& call) {
  return call.builder().from_dims(broadcast(call.sizes(0), call.sizes(1)), call.input(0)->dtype);
}

template <int value>
Outputs filled_like(Call& call) {
  return call.builder().filled(value, call.input(0)->dtype, call.input(0)->shape);
}

Outputs fill(Call& call) {
  call.ignore({"index_type"});
  return call.builder().expand(call.builder().reshape(call.input(1), {}), call.sizes(0));
}

Outputs range(Call& call) {
  return compose::range(call.builder(), call.input(0), call.input(1), call.input(2));
}

Outputs evenly_spaced(Call& call) {
  Builder& b = call.builder();
  Value* start = call.input(0);
  const Dim count = call.size(2);
  Value* intervals = b.cast(b.from_dim(max(count - 1, 1)), start->dtype);
  Value* step = b.divide(b.subtract(call.input(1), start), intervals);
  return b.add(b.multiply(b.cast(compose::iota(b, count), start->dtype), step), start);
}

/// Strop's own seed decides the numbers, which cannot be TensorFlow's.
Value* random_numbers(Call& call, bool normal) {
  call.ignore({"seed", "seed2"});
  return call.builder().random(call.sizes(0), normal);
}

template <bool normal>
Outputs random_floats(Call& call) {
  return call.builder().cast(random_numbers(call, normal), call.dtype("dtype", DType::f32));
}

Outputs random_integers(Call& call) {
  Builder& b = call.builder();
  Value* lowest = call.input(1);
  Value* span = b.cast(b.subtract(call.input(2), lowest), DType::f64);
  return b.add(b.cast(b.multiply(b.cast(random_numbers(call, false), DType::f64), span), lowest->dtype),
               lowest);
}

/// The class whose logit is greatest once Gumbel noise is added is a draw from their softmax.
Outputs random_classes(Call& call) {
  call.ignore({"seed", "seed2"});
  Builder& b = call.builder();
  Value* logits = b.unsqueeze(b.cast(call.input(0), DType::f32), {1});
  Value* uniform = b.random({logits->shape[0], call.size(1), compose::size_at(logits, 2)}, false);
  Value* noise = b.apply(Function::log, b.apply(Function::negate, b.apply(Function::log, uniform)));
  Value* classes = b.emit(op::ArgExtreme{.axis = 2}, {b.subtract(logits, noise)});
  return b.cast(b.squeeze(classes, {2}), call.dtype("output_dtype", DType::i64));
}

}  // namespace

std::vector<Operation> source_operations() {
  return {
      {"BroadcastArgs", broadcast_shapes},
      {"CheckNumerics", unchanged},
      {"Const", constant_tensor},
      {"EnsureShape", unchanged},
      {"Fill", fill},
      {"Identity", unchanged},
      {"IdentityN",
       [](Call& call) -> Outputs { return Operands(call.operands().begin(), call.operands().end()); }},
      {"LinSpace", evenly_spaced},
      {"Multinomial", random_classes},
      {"OnesLike", filled_like<1>},
      {"PlaceholderWithDefault", unchanged},
      {"PreventGradient", unchanged},
      {"Print", unchanged},
      {"RandomStandardNormal", random_floats<true>},
      {"RandomUniform", random_floats<false>},
      {"RandomUniformInt", random_integers},
      {"Range", range},
      {"Rank", rank},
      {"Shape", shapes},
      {"ShapeN", shapes},
      {"Size", element_total},
      {"Snapshot", unchanged},
      {"StopGradient", unchanged},
      {"ZerosLike", filled_like<0>},
  };
}

}  // namespace strop::tensorflow
