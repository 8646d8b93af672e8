// Convolution, pooling, bias and normalisation, in both data formats.

#include <array>
#include <limits>

#include "graph/infer.h"
#include "import/common/arithmetic.h"
#include "import/common/movement.h"
#include "import/tensorflow/call.h"
#include "import/tensorflow/parts.h"

namespace strop::tensorflow {
namespace {

using compose::Channels;
using compose::WindowSpec;

constexpr double kNeverGreatest = -std::numeric_limits<double>::infinity();

/// The entries for the spatial axes, of a list with one for each axis. The rest must be `neutral`.
Integers spatial_entries(Integers all, Channels channels, std::string_view name, std::int64_t neutral = 1) {
  if (all.empty()) {
    return all;
  }
  require(all.size() > 2, "{} needs an entry for each axis", name);
  const auto channel = channels == Channels::first ? all.begin() + 1 : all.end() - 1;
  require(all.front() == neutral && *channel == neutral, "Strop takes no {} along the batch or the channels",
          name);
  all.erase(channel);
  all.erase(all.begin());
  return all;
}

Integers spatial_attribute(Call& call, std::string_view name, Channels channels) {
  return spatial_entries(call.integers(name), channels, name);
}

WindowSpec window_of(Call& call, Channels channels) {
  using enum compose::Padding;
  call.ignore({"use_cudnn_on_gpu"});
  std::array<Integers, 2> pads;
  const Integers pairs = call.integers("explicit_paddings");
  for (std::size_t i = 0; i < pairs.size(); ++i) {
    pads.at(i % 2).push_back(pairs[i]);
  }
  return {.strides = spatial_attribute(call, "strides", channels),
          .dilations = spatial_attribute(call, "dilations", channels),
          .padding = call.choice<compose::Padding>(
              "padding", {{"VALID", given}, {"EXPLICIT", given}, {"SAME", same_upper}}),
          .pads_before = spatial_entries(pads[0], channels, "padding", 0),
          .pads_after = spatial_entries(pads[1], channels, "padding", 0)};
}

Dim channel_count(const Value* x, Channels channels) {
  return compose::size_at(x, channels == Channels::first ? 1 : -1);
}

/// Filters narrower than the image make a grouped convolution.
Value* convolve(Call& call, Value* x, Value* filter) {
  const Channels channels = channels_of(call);
  const Dim depth = channel_count(x, channels);
  const std::int64_t groups = floor_div(depth, max(compose::size_at(filter, -2), 1)).value();
  return compose::convolution(call.builder(), x, filter, nullptr, window_of(call, channels), groups,
                              channels);
}

/// [window..., channels, multiplier] -> [window..., 1, channels * multiplier]
Value* depthwise_as_grouped(Builder& b, Value* filter) {
  const Dim outputs = compose::size_at(filter, -2) * compose::size_at(filter, -1);
  Dims shape(filter->shape.begin(), filter->shape.end() - 2);
  shape.insert(shape.end(), {1, outputs});
  return b.reshape(filter, shape);
}

Outputs dense_convolution(Call& call) {
  return convolve(call, call.input(0), call.input(1));
}

Outputs depthwise_convolution(Call& call) {
  return convolve(call, call.input(0), depthwise_as_grouped(call.builder(), call.input(1)));
}

Outputs padded_convolution(Call& call) {
  return convolve(call, pad(call.builder(), call.input(0), call.input(1), mirror_mode(call)), call.input(2));
}

Outputs resized_convolution(Call& call) {
  Builder& b = call.builder();
  const op::Coordinates coordinates =
      call.flag("resize_align_corners") ? op::Coordinates::align_corners : op::Coordinates::asymmetric;
  Value* resized = resize_bilinear(b, call.input(0), call.sizes(1), coordinates);
  return convolve(call, pad(b, resized, call.input(2), mirror_mode(call)), call.input(3));
}

/// The gradient of a convolution with this filter, whose input had the shape at input 0.
Value* convolve_backwards(Call& call, Value* filter) {
  Builder& b = call.builder();
  const Channels channels = channels_of(call);
  Value* x = call.input(2);
  const Dim outputs_per_group = compose::size_at(filter, -2);

  Dims sizes = call.sizes(0);
  std::int64_t groups = 1;
  if (sizes.size() == filter->shape.size()) {
    const auto depth = channels == Channels::first ? sizes.begin() + 1 : sizes.end() - 1;
    groups = floor_div(*depth, max(outputs_per_group, 1)).value();
    sizes.erase(depth);
    sizes.erase(sizes.begin());
  }
  require(groups > 0, "the filter has more channels than the result");

  // [window..., outputs of a group, inputs] -> [window..., inputs of a group, outputs]
  const Dim inputs_per_group = floor_div(compose::size_at(filter, -1), Dim(groups));
  Dims shape(filter->shape.begin(), filter->shape.end() - 2);
  Value* parts = b.reshape(filter, {product(shape), outputs_per_group, groups, inputs_per_group});
  shape.insert(shape.end(), {inputs_per_group, outputs_per_group * groups});
  Value* weights = b.reshape(b.transpose(parts, {0, 3, 2, 1}), shape);
  return compose::transposed_convolution(b, x, weights, nullptr, window_of(call, channels), sizes, groups,
                                         channels);
}

Outputs dense_transposed(Call& call) {
  return convolve_backwards(call, call.input(1));
}

Outputs depthwise_transposed(Call& call) {
  return convolve_backwards(call, depthwise_as_grouped(call.builder(), call.input(1)));
}

template <op::Pooling pooling>
Outputs pool(Call& call) {
  const Channels channels = channels_of(call);
  WindowSpec spec = window_of(call, channels);
  spec.sizes = spatial_attribute(call, "ksize", channels);
  if (call.operands().size() > 1) {
    spec.sizes = spatial_entries(call.constants(1, "ksize"), channels, "ksize");
    spec.strides = spatial_entries(call.constants(2, "strides"), channels, "strides");
  }
  return compose::pool(call.builder(), call.input(0), pooling, spec, channels);
}

/// [batch, rows, columns, cells of a window, channels], with `fill` outside the image.
Value* window_contents(Builder& b, Value* x, const WindowSpec& spec, double fill) {
  const Dims sizes = compose::spatial_sizes(x, Channels::last);
  const Window window = compose::make_window(spec, sizes);
  require(window.size() == 2, "an image of rank 4 is needed");
  x = b.emit(op::Pad{.before = {0, window[0].pad_before, window[1].pad_before, 0},
                     .after = {0, window[0].pad_after, window[1].pad_after, 0}},
             {x, b.scalar(fill, x->dtype)});
  for (const int axis : {1, 0}) {
    x = b.gather(x, window_cells(b, output_size(window[axis], sizes[axis]), window[axis]), axis + 1);
  }
  const Dims shape = x->shape;
  return b.reshape(b.move_axis(x, 2, 3), {shape[0], shape[1], shape[3], shape[2] * shape[4], shape[5]});
}

Outputs image_patches(Call& call) {
  WindowSpec spec = window_of(call, Channels::last);
  spec.sizes = spatial_attribute(call, "ksizes", Channels::last);
  spec.dilations = spatial_attribute(call, "rates", Channels::last);
  Value* patches = window_contents(call.builder(), call.input(0), spec, 0);
  const Dims& shape = patches->shape;
  return call.builder().reshape(patches, {shape[0], shape[1], shape[2], shape[3] * shape[4]});
}

/// The greatest sum of a cell and the filter's entry for it.
Outputs morphological_dilation(Call& call) {
  Builder& b = call.builder();
  const Shape filter = to_shape(call.input(1)->shape);
  require(filter.size() == 3, "a filter of rank 3 is needed");
  WindowSpec spec = window_of(call, Channels::last);
  spec.sizes = {filter[0], filter[1]};
  spec.dilations = spatial_attribute(call, "rates", Channels::last);
  Value* sums = b.add(window_contents(b, call.input(0), spec, kNeverGreatest),
                      b.reshape(call.input(1), {filter[0] * filter[1], filter[2]}));
  return b.reduce(op::Reduction::maximum, sums, {3}, false);
}

/// Also gives where each maximum lies in its flattened image, or batch.
Outputs pool_with_positions(Call& call) {
  Builder& b = call.builder();
  Value* x = call.input(0);
  WindowSpec spec = window_of(call, Channels::last);
  spec.sizes = spatial_attribute(call, "ksize", Channels::last);
  Value* winners = b.emit(op::ArgExtreme{.axis = 3}, {window_contents(b, x, spec, kNeverGreatest)});

  Dims numbered = x->shape;
  numbered[0] = call.flag("include_batch_in_index") ? numbered[0] : 1;
  Value* numbers = b.expand(b.reshape(compose::iota(b, product(numbered)), numbered), x->shape);
  Value* positions = b.emit(op::GatherElements{3}, {window_contents(b, numbers, spec, 0), winners});
  return std::vector{compose::pool(b, x, op::Pooling::maximum, spec, Channels::last),
                     b.cast(b.squeeze(positions, {3}), call.dtype("Targmax", DType::i64))};
}

Outputs bias_add(Call& call) {
  Builder& b = call.builder();
  Value* x = call.input(0);
  return b.add(x, compose::per_channel(b, call.input(1), x->rank(), channels_of(call)));
}

/// Normalises by the batch's own statistics, which is how Keras spells some layer and instance norms.
Outputs training_batch_norm(Call& call, Value* x, double epsilon, Channels channels) {
  Builder& b = call.builder();
  const int channel_axis = normalize_axis(channels == Channels::first ? 1 : -1, x->rank());
  Axes axes;
  for (int axis = 0; axis < x->rank(); ++axis) {
    if (axis != channel_axis) {
      axes.push_back(axis);
    }
  }
  Value* normalized = b.emit(op::Normalize{axes, static_cast<float>(epsilon)}, {x});
  Value* scaled = b.multiply(normalized, compose::per_channel(b, call.input(1), x->rank(), channels));
  Value* shifted = b.add(scaled, compose::per_channel(b, call.input(2), x->rank(), channels));
  return b.cast(shifted, call.input(0)->dtype);
}

Outputs fused_batch_norm(Call& call) {
  call.ignore({"exponential_avg_factor"});  // it changes only the statistics that training keeps
  Builder& b = call.builder();
  Value* x = b.cast(call.input(0), call.input(1)->dtype);
  const double epsilon = call.number("epsilon", 1e-4);
  const Channels channels = channels_of(call);
  if (call.flag("is_training", true)) {
    return training_batch_norm(call, x, epsilon, channels);
  }
  Value* y = compose::batch_norm(b, x, call.input(1), call.input(2), call.input(3), call.input(4), epsilon,
                                 channels);
  return b.cast(y, call.input(0)->dtype);
}

Outputs global_batch_norm(Call& call) {
  Builder& b = call.builder();
  Value* scale = call.input(4);
  if (!call.flag("scale_after_normalization")) {
    scale = b.filled(1, scale->dtype, scale->shape);
  }
  return compose::batch_norm(b, call.input(0), scale, call.input(3), call.input(1), call.input(2),
                             call.number("variance_epsilon"), Channels::last);
}

Outputs local_response(Call& call) {
  const std::int64_t radius = call.integer("depth_radius", 5);
  const compose::LocalResponse response = {radius, radius, call.number("bias", 1), call.number("alpha", 1),
                                           call.number("beta", 0.5)};
  return compose::local_response_norm(call.builder(), call.input(0), response, Channels::last);
}

}  // namespace

Value* window_cells(Builder& b, const Dim& count, const WindowAxis& axis) {
  return b.add(b.multiply(compose::iota(b, count, 1), b.from_dim(axis.stride)),
               b.multiply(compose::iota(b, axis.size), b.from_dim(axis.dilation)));
}

std::vector<Operation> layer_operations() {
  return {
      {"AvgPool", pool<op::Pooling::average>},
      {"AvgPool3D", pool<op::Pooling::average>},
      {"BatchNormWithGlobalNormalization", global_batch_norm},
      {"BiasAdd", bias_add},
      {"BiasAddV1", bias_add},
      {"Conv2D", dense_convolution},
      {"Conv2DBackpropInput", dense_transposed},
      {"Conv3D", dense_convolution},
      {"Conv3DBackpropInputV2", dense_transposed},
      {"DepthwiseConv2dNative", depthwise_convolution},
      {"DepthwiseConv2dNativeBackpropInput", depthwise_transposed},
      {"Dilation2D", morphological_dilation},
      {"ExtractImagePatches", image_patches},
      {"FusedBatchNorm", fused_batch_norm},
      {"FusedBatchNormV2", fused_batch_norm},
      {"FusedBatchNormV3", fused_batch_norm},
      {"FusedPadConv2D", padded_convolution},
      {"FusedResizeAndPadConv2D", resized_convolution},
      {"LRN", local_response},
      {"MaxPool", pool<op::Pooling::maximum>},
      {"MaxPool3D", pool<op::Pooling::maximum>},
      {"MaxPoolV2", pool<op::Pooling::maximum>},
      {"MaxPoolWithArgmax", pool_with_positions},
  };
}

}  // namespace strop::tensorflow
