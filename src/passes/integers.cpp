// Importers spell a quantised layer as its float relative between Dequantize and Quantize. Here Dequantize
// moves on, and Quantize moves back, past whatever only moves elements, so that this is done on bytes; and a
// product of two dequantised tensors becomes an integer one.

#include <algorithm>
#include <cmath>

#include "base/convert.h"
#include "passes/axes.h"
#include "passes/query.h"
#include "passes/rules.h"
#include "passes/windows.h"

namespace strop::passes {
namespace {

/// Bytes, and how they stand for float32 numbers.
struct Codes {
  Value* bytes = nullptr;
  Value* scale = nullptr;
  Value* zero_point = nullptr;

  bool have_one_scale() const { return product(scale->shape) == 1 && product(zero_point->shape) == 1; }

  /// Whether the numbers are in the same order as their codes, and no two are alike.
  bool keep_order() const {
    const std::optional<double> step = scalar_of(scale);
    return have_one_scale() && step && *step > 1e-30 && *step < 1e30;
  }
};

std::optional<Codes> codes_behind(const Value* x) {
  const Node* node = produced_by<op::Dequantize>(x);
  if (node == nullptr || x->dtype != DType::f32 || !is_byte(node->inputs[0]->dtype) ||
      node->inputs[2]->dtype != node->inputs[0]->dtype || node->inputs[0]->shape != x->shape) {
    return std::nullopt;
  }
  return Codes{node->inputs[0], node->inputs[1], node->inputs[2]};
}

/// What a Quantize gives, if that is bytes of one positive scale in the shape of its input.
std::optional<Codes> codes_from(const Node& node) {
  if (node.as<op::Quantize>() == nullptr || !is_byte(node.output()->dtype) ||
      node.inputs[0]->type() != Type{DType::f32, node.output()->shape}) {
    return std::nullopt;
  }
  const Codes codes = {node.output(), node.inputs[1], node.inputs[2]};
  return codes.keep_order() ? std::optional(codes) : std::nullopt;
}

/// A scale or zero point of the input of a Transpose or Reshape, as one of its output.
Value* moved_along(Builder& builder, const Node& view, Value* parameter) {
  if (product(parameter->shape) == 1) {
    return builder.reshape(parameter, {});
  }
  const Dims& from = view.inputs[0]->shape;
  if (const auto* transpose = view.as<op::Transpose>()) {
    return builder.transpose(
        builder.reshape(parameter, padded_to_rank(parameter->shape, view.output()->rank())),
        transpose->permutation);
  }
  return builder.reshape(parameter,
                         *operand_shape_after_reshape(parameter->shape, from, view.output()->shape));
}

bool can_dequantize_after(const Node& node, const Codes& codes) {
  if (node.as<op::Reshape>() != nullptr && !codes.have_one_scale()) {
    const auto can_follow = [&](const Value* parameter) {
      return operand_shape_after_reshape(parameter->shape, codes.bytes->shape, node.output()->shape)
          .has_value();
    };
    return can_follow(codes.scale) && can_follow(codes.zero_point);
  }
  if (node.as<op::Pad>() != nullptr) {
    return codes.have_one_scale() && scalar_of(node.inputs[1]) == 0.0;
  }
  return node.as<op::Transpose>() != nullptr || (pools_maxima(&node) && codes.keep_order()) ||
         (holds_any<op::Reshape, op::Slice, op::Gather>(node.op) && codes.have_one_scale());
}

Patch dequantize_last(Node& node, Builder& builder) {
  const std::optional<Codes> codes = node.inputs.empty() ? std::nullopt : codes_behind(node.inputs[0]);
  if (!codes || !can_dequantize_after(node, *codes)) {
    return {};
  }
  Value* zero_point = moved_along(builder, node, codes->zero_point);
  Value* moved = node.as<op::Pad>() != nullptr ? builder.emit(node.op, {codes->bytes, zero_point})
                                               : reapplied(builder, node, codes->bytes);
  return builder.emit(op::Dequantize{}, {moved, moved_along(builder, node, codes->scale), zero_point});
}

/// Whether the node ends a few Transposes and Reshapes that alone read the result of element-wise work.
bool rearranges_arithmetic(const Node* node) {
  constexpr int kMostSteps = 4;
  int steps = 0;
  for (; node != nullptr && holds_any<op::Transpose, op::Reshape>(node->op) && steps < kMostSteps; ++steps) {
    node = node->inputs[0]->has_one_use() ? node->inputs[0]->producer : nullptr;
  }
  return steps > 0 && node != nullptr && node->as<op::Apply>() != nullptr;
}

Patch quantize_first(Node& node, Builder& builder) {
  const std::optional<Codes> codes = codes_from(node);
  const Node* source = codes && node.inputs[0]->has_one_use() ? node.inputs[0]->producer : nullptr;
  if (source == nullptr || !(pools_maxima(source) || holds_any<op::Concat, op::Pad>(source->op) ||
                             rearranges_arithmetic(source))) {
    return {};
  }
  std::vector<Value*> inputs;
  for (Value* input : source->inputs) {
    inputs.push_back(builder.emit(
        op::Quantize{}, {input, builder.reshape(codes->scale, {}), builder.reshape(codes->zero_point, {})}));
  }
  return builder.emit(source->op, inputs);
}

Patch drop_requantization(Node& node, Builder& /*builder*/) {
  const std::optional<Codes> after = codes_from(node);
  const std::optional<Codes> before = after ? codes_behind(node.inputs[0]) : std::nullopt;
  const bool is_idle = before && before->bytes->dtype == after->bytes->dtype &&
                       scalar_of(before->scale) == scalar_of(after->scale) && scalar_of(after->zero_point) &&
                       scalar_of(before->zero_point) == scalar_of(after->zero_point);
  return is_idle ? Patch(before->bytes) : Patch();
}

/// The second input of a Conv or MatMul, if it has one scale, or one for each output.
std::optional<Codes> weights_of(const Node& node) {
  const std::optional<Codes> weights =
      holds_any<op::Conv, op::MatMul>(node.op) ? codes_behind(node.inputs[1]) : std::nullopt;
  const auto suits = [&](const Value* parameter) {
    const Dims shape = padded_to_rank(parameter->shape, std::max(parameter->rank(), 2));
    return product(shape) == shape.rbegin()[has_transposed_weights(node.op) ? 1 : 0];
  };
  return weights && suits(weights->scale) && suits(weights->zero_point) ? weights : std::nullopt;
}

Value* flattened(Builder& builder, Value* parameter) {
  const Dim count = product(parameter->shape);
  return builder.reshape(parameter, count == 1 ? Dims{} : Dims{count});
}

Value* scaled_product(Builder& builder, const Op& op, const Codes& x, const Codes& weights) {
  Value* sums = builder.emit(
      op, {x.bytes, weights.bytes, flattened(builder, x.zero_point), flattened(builder, weights.zero_point)});
  return builder.multiply(sums,
                          builder.multiply(flattened(builder, x.scale), flattened(builder, weights.scale)));
}

Patch multiply_integers(Node& node, Builder& builder) {
  const std::optional<Codes> weights = weights_of(node);
  const std::optional<Codes> x = weights ? codes_behind(node.inputs[0]) : std::nullopt;
  if (!x || x->bytes->constant) {
    return {};
  }
  if (!x->have_one_scale()) {
    return Patch::declined("the input has more than one scale");
  }
  if (is_less(kMostByteProducts, terms_in_sum(node)) == true) {
    return Patch::declined("the sums could overflow 32 bits");
  }
  const auto* conv = node.as<op::Conv>();
  if (conv == nullptr) {
    return scaled_product(builder, op::IntegerMatMul{has_transposed_weights(node.op), DType::f32}, *x,
                          *weights);
  }
  if (!weights->bytes->constant || !weights->zero_point->constant || conv->window.size() > 3) {
    return {};
  }
  return scaled_product(builder, op::IntegerConv{conv->window, conv->groups, DType::f32}, *x, *weights);
}

/// A row or two of floats take no longer than their weights do to arrive, so those are best left as bytes.
Patch multiply_by_bytes(Node& node, Builder& builder) {
  constexpr std::int64_t kMostRows = 2;
  constexpr std::int64_t kLeastWeights = 4096;
  std::optional<Codes> weights = weights_of(node);
  if (!weights || !weights->bytes->constant || !weights->zero_point->constant ||
      weights->bytes->constant->size() < kLeastWeights || node.inputs[0]->constant ||
      is_less(node.inputs[0]->shape.back(), kMostByteProducts + 1) != true) {
    return {};
  }
  const Dims matrix(weights->bytes->shape.end() - 2, weights->bytes->shape.end());
  const Dim rows = product(Dims(node.output()->shape.begin(), node.output()->shape.end() - 1));
  const auto* conv = node.as<op::Conv>();
  const bool is_product =
      conv == nullptr ? weights->bytes->rank() == 2 : conv->groups == 1 && is_pointwise(conv->window);
  if (!is_product || !rows.is_constant() || rows.value() > kMostRows) {
    return {};
  }
  weights->bytes = builder.reshape(weights->bytes, matrix);
  const Codes floats = {node.inputs[0], builder.scalar(1, DType::f32), builder.scalar(0, DType::f32)};
  return scaled_product(builder, op::IntegerMatMul{has_transposed_weights(node.op), DType::f32}, floats,
                        *weights);
}

Patch cast_in_integer_product(Node& node, Builder& builder) {
  const Node* source = node.as<op::Cast>() != nullptr ? node.inputs[0]->producer : nullptr;
  if (source == nullptr || !is_integer_product(source->op) || !source->epilogue.empty() ||
      !source->output()->has_one_use() || source->output()->dtype != DType::i32 ||
      node.output()->dtype != DType::f32) {
    return {};
  }
  return builder.emit(with_dtype(source->op, DType::f32), source->inputs);
}

Patch pad_in_integer_convolution(Node& node, Builder& builder) {
  const auto* conv = node.as<op::IntegerConv>();
  const auto padded = conv != nullptr ? window_behind_pad(node.inputs[0], conv->window) : std::nullopt;
  if (!padded || scalar_of(node.inputs[2]) != padded->fill) {
    return {};
  }
  std::vector<Value*> inputs = node.inputs;
  inputs[0] = padded->image;
  return builder.emit(op::IntegerConv{padded->window, conv->groups, conv->dtype}, inputs);
}

}  // namespace

Rules integer_rules() {
  return {
      {"dequantize last", dequantize_last},
      {"drop an idle requantisation", drop_requantization},
      {"multiply integers", multiply_integers},
      {"multiply floats by bytes", multiply_by_bytes},
  };
}

Rules byte_movement_rules() {
  return {
      {"quantize first", quantize_first},
      {"drop an idle requantisation", drop_requantization},
      {"cast in an integer product", cast_in_integer_product},
      {"pad in an integer convolution", pad_in_integer_convolution},
  };
}

}  // namespace strop::passes
