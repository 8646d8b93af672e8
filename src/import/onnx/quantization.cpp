// Quantisation. The QLinear operators are their float relatives between Dequantize and Quantize, and the
// integer ones are exact.

#include "base/convert.h"
#include "import/common/arithmetic.h"
#include "import/common/movement.h"
#include "import/onnx/layers.h"
#include "import/onnx/operators.h"

namespace strop::onnx {
namespace {

using compose::Channels;

/// A parameter with one element, or with one for each place along an axis, shaped to broadcast against x.
Value* along_axis(Builder& b, Value* parameter, const Value* x, std::int64_t axis) {
  if (parameter == nullptr || product(parameter->shape) == 1) {
    return parameter != nullptr ? as_scalar(b, parameter) : nullptr;
  }
  if (parameter->rank() > 1) {
    return parameter;
  }
  return b.unsqueeze(parameter, axes_between(1, x->rank() - normalize_axis(axis, x->rank())));
}

// QuantizeLinear and DequantizeLinear --------------------------------------------------------------------

/// Applies `conversion(x, scale, zero_point)` with the parameters of each tensor, axis or block.
template <class Conversion>
Value* convert_linearly(Builder& b, Call& call, Value* x, Value* scale, Value* zero_point,
                        Conversion conversion) {
  const std::int64_t given_axis = call.integer("axis", 1);
  const std::int64_t block = call.integer("block_size", 0);
  if (block <= 0) {
    return conversion(x, along_axis(b, scale, x, given_axis), along_axis(b, zero_point, x, given_axis));
  }
  const int axis = normalize_axis(given_axis, x->rank());
  Dims padded = x->shape;
  padded[axis] = compose::size_at(scale, axis) * block;
  require(is_less(padded[axis], x->shape[axis]) != true, "the blocks do not cover the axis");
  Dims blocks = padded;
  blocks[axis] = block;
  blocks.insert(blocks.begin() + axis, scale->shape[axis]);
  const auto per_block = [&](Value* p) { return p->rank() == 0 ? p : b.unsqueeze(p, {axis + 1}); };
  Value* y = conversion(b.reshape(compose::fit(b, x, axis, padded[axis]), blocks), per_block(scale),
                        per_block(zero_point));
  return compose::fit(b, b.reshape(y, padded), axis, x->shape[axis]);
}

Operands quantize_linear(Builder& b, Call& call) {
  call.ignore({"saturate"});  // it concerns only 8-bit floats
  const std::int64_t data_type = call.integer("output_dtype", 0);
  Operand zero_point = call.operand(2);
  if (zero_point.tensor == nullptr) {
    zero_point = data_type == 0
                     ? b.scalar(0, DType::u8)
                     : Operand(b.scalar(0, element_type(data_type).dtype), element_type(data_type));
  }
  require(is_integer(zero_point.tensor->dtype), "quantising to floats is not supported");

  const DType precision = call.dtype("precision", call.input(1)->dtype);
  Operand y = convert_linearly(b, call, b.cast(call.input(0), precision), b.cast(call.input(1), precision),
                               zero_point.tensor, [&](Value* x, Value* scale, Value* zero) {
                                 return b.emit(op::Quantize{}, {x, scale, zero});
                               });
  if (const ElementType* narrow = zero_point.narrow) {
    const int levels = 1 << narrow->narrow_bits;
    const int lowest = is_unsigned(narrow->dtype) ? 0 : -levels / 2;
    y = {b.clamp(y.tensor, lowest, lowest + levels - 1), *narrow};
  }
  return {y};
}

Operands dequantize_linear(Builder& b, Call& call) {
  Value* codes = call.operand(0).narrow != nullptr ? call.operand(0).tensor : call.input(0);
  Value* scales = b.cast(call.input(1), call.dtype("output_dtype", call.input(1)->dtype));
  Value* zero_point = call.operand(2).tensor != nullptr ? call.operand(2).tensor : b.scalar(0, codes->dtype);
  return {convert_linearly(b, call, codes, scales, zero_point, [&](Value* x, Value* scale, Value* zero) {
    return is_float(x->dtype) ? b.multiply(b.cast(b.subtract(x, zero), scale->dtype), scale)
                              : b.emit(op::Dequantize{}, {x, scale, zero});
  })};
}

struct Quantized {
  Value* codes;
  Value* scale;
  Value* zero_point;
};

Quantized quantize_dynamically(Builder& b, Value* x) {
  const auto extreme = [&](op::Reduction reduction, Function with_zero) {
    return b.apply(with_zero, b.reduce(reduction, x, axes_between(0, x->rank()), false), 0.0);
  };
  Value* lowest = extreme(op::Reduction::minimum, Function::minimum);
  Value* range = b.subtract(extreme(op::Reduction::maximum, Function::maximum), lowest);
  Value* scale =
      b.select(b.apply(Function::equal, range, 0.0), b.scalar(1, x->dtype), b.divide(range, 255.0));
  Value* zero_point =
      b.emit(op::Quantize{}, {b.apply(Function::negate, lowest), scale, b.scalar(0, DType::u8)});
  return {b.emit(op::Quantize{}, {x, scale, zero_point}), scale, zero_point};
}

Operands dynamic_quantize_linear(Builder& b, Call& call) {
  const Quantized y = quantize_dynamically(b, call.input(0));
  return {y.codes, y.scale, y.zero_point};
}

// QLinear operators --------------------------------------------------------------------------------------

/// The real numbers for an input that is followed by its scale and its zero point.
Value* real_input(Builder& b, const Call& call, std::size_t index, std::int64_t axis = -1) {
  Value* codes = call.input(index);
  Value* scale = along_axis(b, b.cast(call.input(index + 1), DType::f32), codes, axis);
  Value* zero_point = along_axis(b, call.optional_input(index + 2), codes, axis);
  return b.emit(op::Dequantize{},
                {codes, scale, zero_point != nullptr ? zero_point : b.scalar(0, codes->dtype)});
}

/// Quantises with the scale at `index` and the zero point after it, which defaults to input 0's zero.
Operands quantized_output(Builder& b, const Call& call, Value* y, std::size_t index) {
  Value* scale = as_scalar(b, b.cast(call.input(index), DType::f32));
  Value* zero_point = call.optional_input(index + 1);
  zero_point = zero_point != nullptr ? as_scalar(b, zero_point) : b.scalar(0, call.input(0)->dtype);
  return {b.emit(op::Quantize{}, {y, scale, zero_point})};
}

/// Input `index`, or null, as a bias in units of the product of the scales at inputs 1 and 4.
Value* real_bias(Builder& b, const Call& call, std::size_t index) {
  Value* codes = call.optional_input(index);
  if (codes == nullptr) {
    return nullptr;
  }
  Value* scale = b.multiply(as_scalar(b, call.input(1)), call.input(4));
  return b.emit(op::Dequantize{}, {codes, scale, b.scalar(0, codes->dtype)});
}

Operands qlinear_conv(Builder& b, Call& call) {
  Value* y = conv_layer(b, call, real_input(b, call, 0), real_input(b, call, 3, 0), real_bias(b, call, 8));
  return quantized_output(b, call, y, 6);
}

Operands qlinear_matmul(Builder& b, Call& call) {
  return quantized_output(b, call, b.matmul(real_input(b, call, 0, -2), real_input(b, call, 3)), 6);
}

Operands qlinear_gemm(Builder& b, Call& call) {
  Value* bias = real_bias(b, call, 6);
  bias = bias != nullptr ? b.multiply(bias, call.real("alpha", 1)) : nullptr;
  Value* weights = real_input(b, call, 3, call.flag("transB") ? 0 : 1);
  Value* y = gemm_layer(b, call, real_input(b, call, 0), weights, bias);
  return call.optional_input(7) != nullptr ? quantized_output(b, call, y, 7) : Operands{y};
}

template <Function function>
Operands qlinear_binary(Builder& b, Call& call) {
  return quantized_output(b, call, b.apply(function, real_input(b, call, 0), real_input(b, call, 3)), 6);
}

Operands qlinear_activation(Builder& b, Call& call) {
  const std::string_view name = call.op_type().substr(std::string_view("QLinear").size());
  return quantized_output(b, call, activate(b, call, name, "", real_input(b, call, 0)), 3);
}

Operands qlinear_softmax(Builder& b, Call& call) {
  return quantized_output(b, call,
                          softmax_layer(b, call, real_input(b, call, 0), call.integer("opset"), false), 3);
}

Channels channel_order(Call& call) {
  return call.flag("channels_last") ? Channels::last : Channels::first;
}

Operands qlinear_average_pool(Builder& b, Call& call) {
  return quantized_output(b, call, average_pool_layer(b, call, real_input(b, call, 0), channel_order(call)),
                          3);
}

Operands qlinear_global_average_pool(Builder& b, Call& call) {
  Value* x = real_input(b, call, 0);
  const int first = channel_order(call) == Channels::last ? 1 : 2;
  Value* y = b.reduce(op::Reduction::mean, x, axes_between(first, first + x->rank() - 2), true);
  return quantized_output(b, call, y, 3);
}

Operands qlinear_concat(Builder& b, Call& call) {
  std::vector<Value*> parts;
  for (std::size_t index = 2; index < call.operands().size(); index += 3) {
    parts.push_back(real_input(b, call, index));
  }
  return quantized_output(b, call, b.concat(std::move(parts), call.integer("axis")), 0);
}

Operands qlinear_where(Builder& b, Call& call) {
  return quantized_output(b, call, b.select(call.input(0), real_input(b, call, 1), real_input(b, call, 4)),
                          7);
}

// Integer operators --------------------------------------------------------------------------------------

/// An input of bytes, with a zero point that is a scalar where it has one element.
Quantized bytes_input(Builder& b, const Call& call, std::size_t index, std::size_t zero_index) {
  Value* codes = call.input(index);
  require(is_byte(codes->dtype), "it takes int8 or uint8, not {}", name_of(codes->dtype));
  Value* zero_point = call.optional_input(zero_index);
  if (zero_point == nullptr) {
    return {codes, nullptr, b.scalar(0, codes->dtype)};
  }
  return {codes, nullptr, product(zero_point->shape) == 1 ? as_scalar(b, zero_point) : zero_point};
}

/// The exact int32 product of centred bytes.
Value* exact_product(Builder& b, const Quantized& x, const Quantized& weights) {
  if (x.codes->rank() >= 2 && weights.codes->rank() >= 2 && x.zero_point->rank() == 0 &&
      weights.zero_point->rank() <= 1) {
    return b.emit(op::IntegerMatMul{}, {x.codes, weights.codes, x.zero_point, weights.zero_point});
  }
  const auto centered = [&](const Quantized& side, std::int64_t axis) {
    return b.subtract(b.cast(side.codes, DType::i32),
                      b.cast(along_axis(b, side.zero_point, side.codes, axis), DType::i32));
  };
  return b.matmul(centered(x, -2), centered(weights, -1));
}

Operands matmul_integer(Builder& b, Call& call) {
  return {integer_product(b, call, 2, 3)};
}

Operands conv_integer(Builder& b, Call& call) {
  const Quantized x = bytes_input(b, call, 0, 2);
  const Quantized weights = bytes_input(b, call, 1, 3);
  const op::IntegerConv conv = {compose::make_window(conv_window(call, weights.codes),
                                                     compose::spatial_sizes(x.codes, Channels::first)),
                                call.positive("group", 1)};
  Value* sums = b.emit(conv, {b.move_axis(x.codes, 1, -1), to_window_major(b, weights.codes), x.zero_point,
                              weights.zero_point});
  return {b.move_axis(sums, -1, 1)};
}

Value* scaled_sums(Builder& b, Value* sums, Value* x_scale, Value* weight_scale, Value* bias) {
  Value* y = b.cast(sums, x_scale->dtype);
  y = b.multiply(y, b.multiply(along_axis(b, x_scale, y, -1), along_axis(b, weight_scale, y, -1)));
  return bias != nullptr ? b.add(y, bias) : y;
}

Operands matmul_integer_to_float(Builder& b, Call& call) {
  return {
      scaled_sums(b, integer_product(b, call, 4, 5), call.input(2), call.input(3), call.optional_input(6))};
}

Operands dynamic_quantize_matmul(Builder& b, Call& call) {
  const Quantized x = quantize_dynamically(b, call.input(0));
  return {scaled_sums(b, exact_product(b, x, bytes_input(b, call, 1, 3)), x.scale, call.input(2),
                      call.optional_input(4))};
}

constexpr Operator kQuantizationOperators[] = {
    {"ConvInteger", conv_integer},
    {"DequantizeLinear", dequantize_linear},
    {"DynamicQuantizeLinear", dynamic_quantize_linear},
    {"MatMulInteger", matmul_integer},
    {"QLinearConv", qlinear_conv},
    {"QLinearMatMul", qlinear_matmul},
    {"QuantizeLinear", quantize_linear},
    {"com.microsoft.DequantizeLinear", dequantize_linear},
    {"com.microsoft.DynamicQuantizeMatMul", dynamic_quantize_matmul},
    {"com.microsoft.MatMulIntegerToFloat", matmul_integer_to_float},
    {"com.microsoft.QGemm", qlinear_gemm},
    {"com.microsoft.QLinearAdd", qlinear_binary<Function::add>},
    {"com.microsoft.QLinearAveragePool", qlinear_average_pool},
    {"com.microsoft.QLinearConcat", qlinear_concat},
    {"com.microsoft.QLinearGlobalAveragePool", qlinear_global_average_pool},
    {"com.microsoft.QLinearLeakyRelu", qlinear_activation},
    {"com.microsoft.QLinearMul", qlinear_binary<Function::multiply>},
    {"com.microsoft.QLinearSigmoid", qlinear_activation},
    {"com.microsoft.QLinearSoftmax", qlinear_softmax},
    {"com.microsoft.QLinearWhere", qlinear_where},
    {"com.microsoft.QuantizeLinear", quantize_linear},
};

}  // namespace

Value* integer_product(Builder& b, const Call& call, std::size_t x_zero_index,
                       std::size_t weight_zero_index) {
  return exact_product(b, bytes_input(b, call, 0, x_zero_index), bytes_input(b, call, 1, weight_zero_index));
}

OperatorTable quantization_operators() {
  return kQuantizationOperators;
}

}  // namespace strop::onnx
