#include <algorithm>
#include <limits>

#include "passes/axes.h"
#include "passes/query.h"
#include "passes/rules.h"
#include "passes/windows.h"

namespace strop::passes {
namespace {

Patch pad_in_pooling(Node& node, Builder& builder) {
  const auto* pool = node.as<op::Pool>();
  const auto padded = pool != nullptr ? window_behind_pad(node.inputs[0], pool->window) : std::nullopt;
  if (!padded || node.output()->dtype != DType::f32) {
    return {};
  }
  if (pool->pooling == op::Pooling::maximum) {
    const std::optional<Interval> bounds = interval_of(padded->image->producer);
    const bool never_wins =
        padded->fill <= std::numeric_limits<float>::lowest() || (bounds && padded->fill <= bounds->low);
    if (!never_wins || !always_reads_input(padded->window)) {
      return Patch::declined("the padding could win the maximum");
    }
    return builder.emit(op::Pool{op::Pooling::maximum, padded->window}, {padded->image});
  }
  const bool counts_padding = pool->pooling == op::Pooling::padded_average || is_unpadded(pool->window);
  if (padded->fill != 0 || !counts_padding) {
    return {};
  }
  return builder.emit(op::Pool{op::Pooling::padded_average, padded->window}, {padded->image});
}

Patch pool_as_reduction(Node& node, Builder& builder) {
  const auto* pool = node.as<op::Pool>();
  if (pool == nullptr || node.output()->dtype != DType::f32 || !covers_image(pool->window, node.inputs[0])) {
    return {};
  }
  const op::Reduction reduction =
      pool->pooling == op::Pooling::maximum ? op::Reduction::maximum : op::Reduction::mean;
  return builder.emit(op::Reduce{reduction, axis_range(1, node.output()->rank() - 1)}, node.inputs);
}

Patch pool_as_slice(Node& node, Builder& builder) {
  const auto* pool = node.as<op::Pool>();
  const auto is_one_cell = [](const WindowAxis& axis) { return axis.size == 1; };
  if (pool == nullptr || !is_unpadded(pool->window) || !std::ranges::all_of(pool->window, is_one_cell)) {
    return {};
  }
  op::Slice slice = whole_of(node.output());
  std::ranges::transform(pool->window, slice.steps.begin() + 1, &WindowAxis::stride);
  return builder.emit(slice, node.inputs);
}

/// Whether `x` is a convolution's result, perhaps with a bias, so that bounding it costs nothing.
bool is_bounded_freely(const Value* x) {
  if (x->has_one_use() && adds_bias(x->producer)) {
    x = x->producer->inputs[0];
  }
  return exclusively_produced_by<op::Conv>(x) != nullptr;
}

/// A function that never falls commutes with a maximum, and there are fewer elements after pooling.
Patch activate_after_pooling(Node& node, Builder& builder) {
  const Node* activation = pools_maxima(&node) ? exclusively_produced_by<op::Apply>(node.inputs[0]) : nullptr;
  if (activation == nullptr || activation->output()->dtype != DType::f32) {
    return {};
  }
  Value* x = activation->inputs[0];
  const bool is_costly = applies(activation, Function::tanh) || applies(activation, Function::sigmoid);
  const bool stands_alone = !is_bounded_freely(x) && exclusively_produced_by<op::Apply>(x) == nullptr;
  const bool saves_work =
      is_costly ? estimated_size(node.output()) < estimated_size(x) : interval_of(activation) && stands_alone;
  return saves_work ? Patch(reapplied(builder, *activation, builder.emit(node.op, {x}))) : Patch();
}

Patch bound_before_pooling(Node& node, Builder& builder) {
  const Node* pool = interval_of(&node) ? exclusively_produced_by<op::Pool>(node.inputs[0]) : nullptr;
  if (!pools_maxima(pool) || !is_bounded_freely(pool->inputs[0])) {
    return {};
  }
  return builder.emit(pool->op, {reapplied(builder, node, pool->inputs[0])});
}

/// Whether the node maps each pixel's channels by constant weights, and keeps the pixels where they are.
bool mixes_only_channels(const Node* node) {
  if (!has_constant_weights(node) || node->as<op::ConvTranspose>() != nullptr) {
    return false;
  }
  const auto* conv = node->as<op::Conv>();
  return conv == nullptr || is_pointwise(conv->window);
}

/// Whether each result is a mean of pixels, so that a bias passes through it unchanged.
bool averages_pixels(const Node& node) {
  if (const auto* reduce = node.as<op::Reduce>()) {
    return reduce->reduction == op::Reduction::mean && !reduce->axes.empty() &&
           reduce->axes.back() != node.output()->rank() - 1;
  }
  const auto* pool = node.as<op::Pool>();
  if (pool == nullptr || pool->pooling == op::Pooling::maximum) {
    return false;
  }
  return pool->pooling == op::Pooling::average ? always_reads_input(pool->window) : is_unpadded(pool->window);
}

/// Averaging pixels commutes with mixing channels, and leaves fewer pixels to mix.
Patch average_before_mixing(Node& node, Builder& builder) {
  if (!averages_pixels(node) || estimated_size(node.output()) >= estimated_size(node.inputs[0])) {
    return {};
  }
  const Value* x = node.inputs[0];
  const Node* bias = x->has_one_use() && adds_bias(x->producer) ? x->producer : nullptr;
  x = bias != nullptr ? bias->inputs[0] : x;
  if (!x->has_one_use() || !mixes_only_channels(x->producer)) {
    return {};
  }
  Value* mixed = reapplied(builder, *x->producer, builder.emit(node.op, {x->producer->inputs[0]}));
  return bias != nullptr ? reapplied(builder, *bias, mixed) : mixed;
}

/// So does enlarging an image. Element-wise work joins in where the enlargement only repeats pixels.
Patch mix_before_enlarging(Node& node, Builder& builder) {
  const Node* source = node.inputs.empty() ? nullptr : exclusively_produced_by<op::Resize>(node.inputs[0]);
  if (source == nullptr || estimated_size(source->output()) <= estimated_size(source->inputs[0])) {
    return {};
  }
  op::Resize resize = *source->as<op::Resize>();
  op::ResizeAxis& channels = resize.axes.back();
  if (resize.coordinates == op::Coordinates::crop ||
      resize.coordinates == op::Coordinates::tf_half_pixel_for_nearest ||
      channels.size != source->inputs[0]->shape.back() || (channels.scale != 0 && channels.scale != 1)) {
    return {};
  }
  const bool repeats = resize.interpolation == op::Interpolation::nearest && works_per_channel(&node);
  if (!mixes_only_channels(&node) && !adds_bias(&node) && !repeats) {
    return {};
  }
  channels.size = node.output()->shape.back();
  return builder.emit(resize, {reapplied(builder, node, source->inputs[0])});
}

}  // namespace

Rules pooling_rules() {
  return {
      {"pad in a pooling", pad_in_pooling},
      {"pool as a reduction", pool_as_reduction},
      {"pool as a slice", pool_as_slice},
      {"activate after pooling", activate_after_pooling},
      {"bound before pooling", bound_before_pooling},
      {"average before mixing channels", average_before_mixing},
      {"mix channels before enlarging", mix_before_enlarging},
  };
}

}  // namespace strop::passes
