// Convolution, plain, transposed, deformable and causal.

#include <utility>

#include "graph/infer.h"
#include "graph/operands.h"
#include "import/common/movement.h"
#include "import/onnx/layers.h"
#include "import/onnx/operators.h"

namespace strop::onnx {
namespace {

using compose::Channels;
using compose::Padding;

Operands conv(Builder& b, Call& call) {
  return {conv_layer(b, call, call.input(0), call.input(1), call.optional_input(2))};
}

Operands fused_conv(Builder& b, Call& call) {
  Value* y = conv_layer(b, call, call.input(0), call.input(1), call.optional_input(2));
  if (Value* addend = call.optional_input(3)) {
    y = b.add(y, addend);
  }
  const std::vector<float> parameters = call.reals("activation_params");
  std::span<const float> alphas = parameters;
  std::span<const float> betas = alphas.subspan(parameters.empty() ? 0 : 1);
  return {call.has("activation") ? named_activation(call.text("activation"), alphas, betas)(b, y) : y};
}

/// [channels, outputs / groups, window...] -> [window..., channels / groups, outputs].
Value* to_transposed_weights(Builder& b, Value* weights, std::int64_t groups) {
  Dims shape = compose::spatial_sizes(weights, Channels::first);
  const Dim channels = floor_div(weights->shape[0], Dim(groups));
  Value* grouped = b.reshape(weights, {groups, channels, weights->shape[1], product(shape)});
  shape.insert(shape.end(), {channels, weights->shape[1] * groups});
  return b.reshape(b.transpose(grouped, {3, 1, 0, 2}), shape);
}

Operands conv_transpose(Builder& b, Call& call) {
  Value* x = call.input(0);
  const Dims input_sizes = compose::spatial_sizes(x, Channels::first);
  const std::size_t rank = input_sizes.size();
  compose::WindowSpec spec = conv_window(call, call.input(1));
  const Padding padding = std::exchange(spec.padding, Padding::given);
  const Window window = compose::make_window(spec, input_sizes);
  const Integers extra = call.integers("output_padding", Integers(rank, 0));
  const Integers declared = call.integers("output_shape");
  require(extra.size() == rank && (declared.empty() || declared.size() >= rank),
          "output_padding and output_shape need an entry for each spatial axis");

  Dims sizes;
  spec.pads_before.resize(rank);
  for (std::size_t i = 0; i < rank; ++i) {
    const WindowAxis& axis = window[i];
    const Dim full = (input_sizes[i] - 1) * axis.stride + (axis.size - 1) * axis.dilation + 1 + extra[i];
    if (declared.empty() && padding == Padding::given) {
      sizes.push_back(full - axis.pad_before - axis.pad_after);
      continue;
    }
    // Some exporters put the batch and the channels in output_shape too.
    sizes.push_back(declared.empty() ? input_sizes[i] * axis.stride : declared[declared.size() - rank + i]);
    const std::int64_t excess = max(full - sizes[i], 0).value();
    spec.pads_before[i] = padding == Padding::same_upper ? excess / 2 : excess - excess / 2;
  }
  const std::int64_t groups = call.positive("group", 1);
  return {compose::transposed_convolution(b, x, to_transposed_weights(b, call.input(1), groups),
                                          call.optional_input(2), spec, sizes, groups, Channels::first)};
}

Dims window_positions(const Window& window, const Dims& sizes) {
  Dims positions;
  positions.reserve(window.size());
  for (std::size_t i = 0; i < window.size(); ++i) {
    positions.push_back(output_size(window[i], sizes[i]));
  }
  return positions;
}

/// A transposed convolution whose weights send each row of a block to its own tap.
Operands columns_to_image(Builder& b, Call& call) {
  Value* columns = call.input(0);
  require_rank(columns, 3, "the input");
  const Dims sizes = b.dims_of(call.input(1));
  compose::WindowSpec spec = window_spec(call);
  spec.sizes = b.integers_of(call.input(2), "block_shape");
  const Dims positions = window_positions(compose::make_window(spec, sizes), sizes);
  const Dim taps = product(to_dims(spec.sizes));
  const Dim batch = columns->shape[0];
  const Dim channels = floor_div(columns->shape[1], taps);

  Value* identity = b.cast(compose::band_mask(b, taps, taps, b.from_dim(0), b.from_dim(0)), columns->dtype);
  Value* weights = b.reshape(identity, joined(to_dims(spec.sizes), {taps, 1}));
  Value* planes = b.reshape(columns, joined({batch * channels, taps}, positions));
  planes = compose::transposed_convolution(b, planes, weights, nullptr, spec, sizes, 1, Channels::first);
  return {b.reshape(planes, joined({batch, channels}, sizes))};
}

/// GridSample's grid [images, taps, positions, axes] from `offsets` [images, taps, axes, positions...].
Value* deformed_grid(Builder& b, Value* offsets, const Window& window, const Dims& sizes) {
  const int rank = static_cast<int>(window.size());
  Dims taps;
  taps.reserve(window.size());
  for (const WindowAxis& axis : window) {
    taps.emplace_back(axis.size);
  }
  const Dims positions = window_positions(window, sizes);
  const Dim images = offsets->shape[0];
  std::vector<Value*> coordinates;
  for (int i = rank - 1; i >= 0; --i) {
    const WindowAxis& axis = window[i];
    Value* tap = b.multiply(compose::iota(b, axis.size, 2 * rank - 1 - i), b.from_dim(axis.dilation));
    Value* start = b.multiply(compose::iota(b, positions[i], rank - 1 - i), b.from_dim(axis.stride));
    Value* regular = b.cast(b.subtract(b.add(tap, start), b.from_dim(axis.pad_before)), offsets->dtype);
    Value* offset = b.reshape(compose::take(b, offsets, 2, i), joined(joined({images}, taps), positions));
    Value* place = b.add(b.multiply(b.add(regular, offset), 2.0), 1.0);
    place = b.subtract(b.divide(place, b.from_dim(sizes[i], offsets->dtype)), 1.0);
    coordinates.push_back(b.reshape(place, {images, product(taps), product(positions)}));
  }
  return compose::stack(b, coordinates, -1);
}

/// Samples each tap where its offset leads, and then convolves the samples with a window of one cell.
Operands deformable_conv(Builder& b, Call& call) {
  Value* x = call.input(0);
  Value* weights = call.input(1);
  const Dims sizes = compose::spatial_sizes(x, Channels::first);
  const compose::WindowSpec spec = conv_window(call, weights);
  const Window window = compose::make_window(spec, sizes);
  const Dims positions = window_positions(window, sizes);
  const Dim taps = product(to_dims(spec.sizes));
  const Dim batch = x->shape[0];
  const Dim images = batch * call.positive("offset_group", 1);

  Value* offsets = b.reshape(call.input(2), joined({images, taps, std::ssize(sizes)}, positions));
  Value* planes = b.move_axis(compose::reshape_inferring(b, x, joined({images, -1}, sizes)), 1, -1);
  Value* samples = b.emit(op::GridSample{}, {planes, deformed_grid(b, offsets, window, sizes)});
  if (Value* mask = call.optional_input(4)) {
    samples = b.multiply(samples, b.reshape(mask, {images, taps, product(positions), 1}));
  }
  Value* columns = b.reshape(b.move_axis(samples, -1, 1), {batch, x->shape[1] * taps, product(positions)});
  weights = to_window_major(b, b.unsqueeze(compose::flatten(b, weights, 1), {2}));
  Value* y = compose::convolution(b, columns, weights, call.optional_input(3), {}, call.positive("group", 1),
                                  Channels::first);
  return {b.reshape(y, joined({batch, y->shape[1]}, positions))};
}

Operands causal_conv(Builder& b, Call& call) {
  Value* x = call.input(0);
  Value* weights = call.input(1);
  require_rank(x, 3, "the input");
  const std::int64_t dilation = call.positive("dilation", 1);
  const Dim history = (compose::size_at(weights, -1) - 1) * dilation;
  Value* past = call.optional_input(3);
  past = past != nullptr ? past : b.filled(0, x->dtype, {x->shape[0], x->shape[1], history});
  Value* signal = b.concat({past, x}, 2);
  Value* bias = call.optional_input(2);
  Value* y =
      compose::convolution(b, at_least_single(b, signal), to_window_major(b, at_least_single(b, weights)),
                           bias != nullptr ? at_least_single(b, bias) : nullptr, {.dilations = {dilation}},
                           weights->shape[0].value(), Channels::first);
  if (call.choice<bool>("activation", {{"none", false}, {"silu", true}, {"swish", true}})) {
    y = b.apply(Function::silu, y);
  }
  return {b.cast(y, x->dtype), b.slice(signal, 2, x->shape[2], history)};
}

constexpr Operator kConvolutionOperators[] = {
    {"CausalConvWithState", causal_conv},
    {"Col2Im", columns_to_image},
    {"Conv", conv},
    {"ConvTranspose", conv_transpose},
    {"DeformConv", deformable_conv},
    {"com.microsoft.FusedConv", fused_conv},
};

}  // namespace

compose::WindowSpec window_spec(Call& call) {
  compose::WindowSpec spec = {.sizes = call.integers("kernel_shape"),
                              .strides = call.integers("strides"),
                              .dilations = call.integers("dilations")};
  const Integers pads = call.integers("pads");
  const auto padding = call.choice<std::optional<Padding>>("auto_pad", {{"NOTSET", std::nullopt},
                                                                        {"", std::nullopt},
                                                                        {"VALID", Padding::given},
                                                                        {"SAME_UPPER", Padding::same_upper},
                                                                        {"SAME_LOWER", Padding::same_lower}});
  spec.padding = padding.value_or(Padding::given);
  if (!padding) {
    const auto middle = pads.begin() + std::ssize(pads) / 2;
    spec.pads_before.assign(pads.begin(), middle);
    spec.pads_after.assign(middle, pads.end());
  }
  return spec;
}

compose::WindowSpec conv_window(Call& call, const Value* weights) {
  compose::WindowSpec spec = window_spec(call);
  const Shape sizes = to_shape(compose::spatial_sizes(weights, Channels::first));
  require(spec.sizes.empty() || spec.sizes == sizes, "kernel_shape {} does not match weights of shape {}",
          to_string(spec.sizes), to_string(weights->shape));
  spec.sizes = sizes;
  return spec;
}

Value* to_window_major(Builder& b, Value* weights) {
  const Integers window_axes = axes_between(2, weights->rank());
  Axes permutation(window_axes.begin(), window_axes.end());
  permutation.insert(permutation.end(), {1, 0});
  return b.transpose(weights, std::move(permutation));
}

Value* conv_layer(Builder& b, Call& call, Value* x, Value* weights, Value* bias) {
  return compose::convolution(b, x, to_window_major(b, weights), bias, conv_window(call, weights),
                              call.positive("group", 1), Channels::first);
}

OperatorTable convolution_operators() {
  return kConvolutionOperators;
}

}  // namespace strop::onnx
