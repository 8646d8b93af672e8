// Quantisation. The QLinear operators are their float relatives between Dequantize and Quantize, and the
// integer ones are exact.

#include "base/convert.h"
#include "base/limits.h"
#include "graph/infer.h"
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

/// Whether float32 holds every partial sum of products of centred bytes with `weights`, which are centred
/// bytes too, and whose last axis lists the outputs.
bool sums_fit_float(Builder& b, Value* weights, const Integers& summed_axes) {
  if (!weights->constant || weights->constant->size() == 0) {
    return false;
  }
  Value* sums = b.reduce(op::Reduction::sum, b.apply(Function::abs, weights), summed_axes, false);
  Value* largest = b.reduce(op::Reduction::maximum, sums, axes_between(0, sums->rank()), false);
  return real_of(b, largest, "the weights") * 255 <= 0x1p24;
}

/// The exact int32 product of centred bytes. It runs in float32, in stretches whose sums that type holds.
Value* exact_product(Builder& b, Value* x, Value* weights) {
  constexpr std::int64_t kSafeDepth = 256;
  const std::int64_t inner_axis = weights->rank() == 1 ? 0 : -2;
  if (sums_fit_float(b, weights, {inner_axis})) {
    return b.cast(b.matmul(x, weights), DType::i32);
  }
  const std::int64_t depth = compose::size_at(weights, inner_axis).value();
  require(is_equal(compose::size_at(x, -1), depth) != false, "the inner sizes of the product differ");
  require_part_count(depth / kSafeDepth);
  const auto stretch = [&](Value* side, std::int64_t axis, std::int64_t start) {
    return b.slice(side, axis, start, std::min(kSafeDepth, depth - start));
  };
  std::vector<Value*> sums;
  for (std::int64_t start = 0; start == 0 || start < depth; start += kSafeDepth) {
    sums.push_back(b.cast(b.matmul(stretch(x, -1, start), stretch(weights, inner_axis, start)), DType::i32));
  }
  return compose::fold(b, Function::add, sums);
}

Value* centered_input(Builder& b, const Call& call, std::size_t index, std::size_t zero_index,
                      std::int64_t axis) {
  return centered(b, call.input(index),
                  along_axis(b, call.optional_input(zero_index), call.input(index), axis));
}

Operands matmul_integer(Builder& b, Call& call) {
  return {exact_product(b, centered_input(b, call, 0, 2, -2), centered_input(b, call, 1, 3, -1))};
}

/// Each window of a channels-last image, laid out along the channels.
Value* gather_windows(Builder& b, Value* image, const Window& window) {
  op::Pad padding = {Dims(image->rank()), Dims(image->rank())};
  for (std::size_t i = 0; i < window.size(); ++i) {
    padding.before[i + 1] = window[i].pad_before;
    padding.after[i + 1] = window[i].pad_after;
  }
  Value* patches = b.emit(std::move(padding), {image, b.scalar(0, image->dtype)});
  for (auto i = std::ssize(window) - 1; i >= 0; --i) {
    const WindowAxis& axis = window[i];
    const Dim positions = output_size(axis, image->shape[i + 1]);
    require_part_count(axis.size);
    std::vector<Value*> taps;
    taps.reserve(axis.size);
    for (std::int64_t tap = 0; tap < axis.size; ++tap) {
      taps.push_back(b.slice(patches, i + 1, tap * axis.dilation, positions, axis.stride));
    }
    patches = b.concat(std::move(taps), -1);
  }
  return patches;
}

/// Without groups this is a product of windows, since the fast algorithms for convolution are not exact.
Operands conv_integer(Builder& b, Call& call) {
  Value* x = centered_input(b, call, 0, 2, 1);
  Value* weights = centered_input(b, call, 1, 3, 0);
  Value* kernel = to_window_major(b, weights);
  if (call.positive("group", 1) == 1) {
    const Window window =
        compose::make_window(conv_window(call, weights), compose::spatial_sizes(x, Channels::first));
    Value* patches = gather_windows(b, b.move_axis(x, 1, -1), window);
    return {b.move_axis(exact_product(b, patches, compose::flatten(b, kernel, -1)), -1, 1)};
  }
  const bool is_depthwise = weights->shape[1] == 1;
  const DType dtype =
      is_depthwise && sums_fit_float(b, kernel, axes_between(0, x->rank() - 1)) ? DType::f32 : DType::i32;
  return {b.cast(conv_layer(b, call, b.cast(x, dtype), b.cast(weights, dtype), nullptr), DType::i32)};
}

Value* scaled_sums(Builder& b, Value* x, Value* weights, Value* x_scale, Value* weight_scale, Value* bias) {
  Value* y = b.cast(b.matmul(x, weights), x_scale->dtype);
  y = b.multiply(y, b.multiply(along_axis(b, x_scale, y, -1), along_axis(b, weight_scale, y, -1)));
  return bias != nullptr ? b.add(y, bias) : y;
}

Operands matmul_integer_to_float(Builder& b, Call& call) {
  return {scaled_sums(b, centered_input(b, call, 0, 4, -2), centered_input(b, call, 1, 5, -1), call.input(2),
                      call.input(3), call.optional_input(6))};
}

Operands dynamic_quantize_matmul(Builder& b, Call& call) {
  const Quantized x = quantize_dynamically(b, call.input(0));
  return {scaled_sums(b, centered(b, x.codes, x.zero_point), centered_input(b, call, 1, 3, -1), x.scale,
                      call.input(2), call.optional_input(4))};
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

Value* centered(Builder& b, Value* codes, Value* zero_point) {
  require(codes->dtype == DType::i8 || codes->dtype == DType::u8, "it takes int8 or uint8, not {}",
          name_of(codes->dtype));
  Value* real = b.cast(codes, DType::f32);
  return zero_point != nullptr ? b.subtract(real, b.cast(zero_point, DType::f32)) : real;
}

OperatorTable quantization_operators() {
  return kQuantizationOperators;
}

}  // namespace strop::onnx
