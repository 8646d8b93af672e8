// Convolutions, pooling, dense layers, activations and normalisations: the operators with weights or with a
// fused activation.

#include <utility>

#include "base/error.h"
#include "import/common/arithmetic.h"
#include "import/common/movement.h"
#include "import/tflite/operators.h"

namespace strop::tflite {
namespace {

using compose::Channels;

compose::Padding padding_of(schema::Padding padding) {
  require(padding == schema::Padding::SAME || padding == schema::Padding::VALID,
          "padding {} is not supported", static_cast<int>(padding));
  return padding == schema::Padding::SAME ? compose::Padding::same_upper : compose::Padding::given;
}

template <class Options>
compose::WindowSpec plane_window(const Options& options) {
  return {.strides = {options.stride_h(), options.stride_w()}, .padding = padding_of(options.padding())};
}

template <class Options>
compose::WindowSpec dilated_plane_window(const Options& options) {
  compose::WindowSpec spec = plane_window(options);
  spec.dilations = {options.dilation_h(), options.dilation_w()};
  return spec;
}

compose::WindowSpec volume_window(const schema::Conv3DOptions& options) {
  return {.strides = {options.stride_d(), options.stride_h(), options.stride_w()},
          .dilations = {options.dilation_d(), options.dilation_h(), options.dilation_w()},
          .padding = padding_of(options.padding())};
}

/// Convolves input 0 with `weights` [window..., channels / groups, outputs], and adds input 2.
Values convolve(Builder& b, const Call& call, Value* x, Value* weights, const compose::WindowSpec& spec,
                schema::Activation activation) {
  const std::int64_t per_group = compose::size_at(weights, -2).value();
  require(per_group > 0, "the weights are empty");
  const std::int64_t groups = compose::size_at(x, -1).value() / per_group;
  Value* y = compose::convolution(b, x, weights, call.optional_parameter(2, x), spec, groups, Channels::last);
  return {activate(b, y, activation)};
}

Values conv_2d(Builder& b, const Call& call) {
  const auto& options = call.options<schema::Conv2DOptions>();
  Value* x = call.input_of_rank(0, 4);
  Value* weights = b.move_axis(call.parameter(1, x, 4), 0, -1);
  return convolve(b, call, x, weights, dilated_plane_window(options), options.activation());
}

Values depthwise_conv_2d(Builder& b, const Call& call) {
  const auto& options = call.options<schema::DepthwiseConv2DOptions>();
  Value* x = call.input_of_rank(0, 4);
  Value* weights = b.unsqueeze(b.squeeze(call.parameter(1, x, 4), {0}), {2});
  return convolve(b, call, x, weights, dilated_plane_window(options), options.activation());
}

Values conv_3d(Builder& b, const Call& call) {
  const auto& options = call.options<schema::Conv3DOptions>();
  Value* x = call.input_of_rank(0, 5);
  return convolve(b, call, x, call.parameter(1, x, 5), volume_window(options), options.activation());
}

/// The inputs are the output's shape, the weights, the data and the bias.
Values convolve_transposed(Builder& b, const Call& call, Value* x, Value* weights,
                           const compose::WindowSpec& spec, schema::Activation activation) {
  const Dims shape = b.dims_of(call.input(0));
  require(shape.size() == x->shape.size(), "the output shape {} does not fit an input of shape {}",
          to_string(shape), to_string(x->shape));
  const Dims sizes(shape.begin() + 1, shape.end() - 1);
  Value* y = compose::transposed_convolution(b, x, weights, call.optional_parameter(3, x), spec, sizes, 1,
                                             Channels::last);
  for (std::size_t i = 0; spec.padding != compose::Padding::given && i < sizes.size(); ++i) {
    require(is_equal(ceil_div(sizes[i], Dim(spec.strides[i])), x->shape[i + 1]).value_or(true),
            "the output shape {} does not fit an input of shape {}", to_string(shape), to_string(x->shape));
  }
  return {activate(b, y, activation)};
}

Values transpose_conv(Builder& b, const Call& call) {
  const auto& options = call.options<schema::TransposeConvOptions>();
  Value* x = call.input_of_rank(2, 4);
  Value* weights = b.move_axis(call.parameter(1, x, 4), 0, -1);
  return convolve_transposed(b, call, x, weights, plane_window(options), options.activation());
}

Values conv_3d_transpose(Builder& b, const Call& call) {
  const auto& options = call.options<schema::Conv3DOptions>();
  Value* x = call.input_of_rank(2, 5);
  Value* weights = b.move_axis(call.parameter(1, x, 5), -2, -1);
  return convolve_transposed(b, call, x, weights, volume_window(options), options.activation());
}

Value* pool_2d(Builder& b, const schema::Pool2DOptions& options, Value* x, op::Pooling pooling) {
  compose::WindowSpec spec = plane_window(options);
  spec.sizes = {options.filter_h(), options.filter_w()};
  return compose::pool(b, x, pooling, spec, Channels::last);
}

Lowering pooling(op::Pooling kind) {
  return [kind](Builder& b, const Call& call) -> Values {
    const auto& options = call.options<schema::Pool2DOptions>();
    return {activate(b, pool_2d(b, options, call.input(0), kind), options.activation())};
  };
}

Values l2_pool_2d(Builder& b, const Call& call) {
  const auto& options = call.options<schema::Pool2DOptions>();
  Value* mean_square = pool_2d(b, options, compose::square(b, call.input(0)), op::Pooling::average);
  return {activate(b, b.apply(Function::sqrt, mean_square), options.activation())};
}

Values fully_connected(Builder& b, const Call& call) {
  const auto& options = call.options<schema::FullyConnectedOptions>();
  require(options.weights_format() == 0 && elements_of<int>(options.quant_spec()).empty(),
          "weights in a layout made for one kernel are not supported");
  Value* x = call.input(0);
  Value* weights = call.parameter(1, x, 2);
  const bool keeps_axes = options.keep_num_dims() && x->rank() > 1;
  Value* rows = keeps_axes ? x : compose::reshape_inferring(b, x, {-1, weights->shape[1]});
  Value* y = b.emit(op::MatMul{.transpose_b = true}, {rows, weights});
  if (Value* bias = call.optional_parameter(2, x)) {
    y = b.add(y, b.reshape(bias, {weights->shape[0]}));
  }
  y = activate(b, y, options.activation());
  return {options.keep_num_dims() && !keeps_axes ? b.squeeze(y, {0}) : y};
}

template <class Options>
Lowering arithmetic(Function function) {
  return [function](Builder& b, const Call& call) -> Values {
    Value* first = call.input(0);
    return {activate(b, b.apply(function, first, call.input(1)), call.options<Options>().activation())};
  };
}

Lowering clamping(double low, double high) {
  return [low, high](Builder& b, const Call& call) -> Values { return {b.clamp(call.input(0), low, high)}; };
}

Values hard_swish(Builder& b, const Call& call) {
  return {b.apply(Function::hard_swish, call.input(0))};
}

Values gelu(Builder& b, const Call& call) {
  const bool approximate = call.options<schema::GeluOptions>().approximate();
  return {b.apply(approximate ? Function::gelu_tanh : Function::gelu, call.input(0))};
}

Values leaky_relu(Builder& b, const Call& call) {
  return {compose::leaky_relu(b, call.input(0), call.options<schema::LeakyReluOptions>().alpha())};
}

Values prelu(Builder& b, const Call& call) {
  return {b.emit(op::Apply{Function::prelu}, call.inputs())};
}

Values softmax(Builder& b, const Call& call) {
  const float beta = call.options<schema::SoftmaxOptions>().beta();
  Value* x = call.input(0);
  return {b.emit(op::Softmax{x->rank() - 1}, {beta == 1 ? x : b.multiply(x, beta)})};
}

Values l2_normalization(Builder& b, const Call& call) {
  constexpr double kLeastNorm = 1e-6;
  Value* y = compose::l2_normalize(b, call.input(0), {-1}, kLeastNorm);
  return {activate(b, y, call.options<schema::L2NormOptions>().activation())};
}

Values local_response_normalization(Builder& b, const Call& call) {
  const auto& options = call.options<schema::LocalResponseOptions>();
  const compose::LocalResponse response = {options.radius(), options.radius(), options.bias(),
                                           options.alpha(), options.beta()};
  return {compose::local_response_norm(b, call.input(0), response, Channels::last)};
}

}  // namespace

std::vector<Rule> layer_rules() {
  using enum schema::Builtin;
  using enum Elements;
  return {
      {ADD, real, arithmetic<schema::AddOptions>(Function::add)},
      {AVERAGE_POOL_2D, real, pooling(op::Pooling::average)},
      {CONV_2D, real, conv_2d},
      {CONV_3D, real, conv_3d},
      {CONV_3D_TRANSPOSE, real, conv_3d_transpose},
      {DEPTHWISE_CONV_2D, real, depthwise_conv_2d},
      {DIV, real, arithmetic<schema::DivOptions>(Function::divide)},
      {FULLY_CONNECTED, real, fully_connected},
      {GELU, real, gelu},
      {HARD_SWISH, real, hard_swish},
      {L2_NORMALIZATION, real, l2_normalization},
      {L2_POOL_2D, real, l2_pool_2d},
      {LEAKY_RELU, real, leaky_relu},
      {LOCAL_RESPONSE_NORMALIZATION, real, local_response_normalization},
      {MAX_POOL_2D, real, pooling(op::Pooling::maximum)},
      {MUL, real, arithmetic<schema::MulOptions>(Function::multiply)},
      {PRELU, real, prelu},
      {RELU_0_TO_1, real, clamping(0, 1)},
      {RELU_N1_TO_1, real, clamping(-1, 1)},
      {SOFTMAX, real, softmax},
      {SUB, real, arithmetic<schema::SubOptions>(Function::subtract)},
      {TRANSPOSE_CONV, real, transpose_conv},
  };
}

}  // namespace strop::tflite
