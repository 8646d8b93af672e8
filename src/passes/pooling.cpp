#include <algorithm>
#include <limits>
#include <numeric>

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

/// The Resize that gives `x` for one use, if it adds pixels and leaves the channels as they are.
const Node* enlargement_of(const Value* x) {
  const Node* source = exclusively_produced_by<op::Resize>(x);
  if (source == nullptr || estimated_size(x) <= estimated_size(source->inputs[0])) {
    return nullptr;
  }
  const op::Resize& resize = *source->as<op::Resize>();
  const op::ResizeAxis& channels = resize.axes.back();
  const bool keeps_channels = resize.coordinates != op::Coordinates::crop &&
                              resize.coordinates != op::Coordinates::tf_half_pixel_for_nearest &&
                              channels.size == source->inputs[0]->shape.back() &&
                              (channels.scale == 0 || channels.scale == 1);
  return keeps_channels ? source : nullptr;
}

/// Enlarges `x`, whatever its channels, as that node enlarges its own input.
Value* enlarged_like(const Node& enlargement, Value* x, Builder& builder) {
  op::Resize resize = *enlargement.as<op::Resize>();
  resize.axes.back().size = x->shape.back();
  return builder.emit(resize, {x});
}

/// Enlarging an image commutes with mixing channels too. Element-wise work joins in where the enlargement
/// only repeats pixels.
Patch mix_before_enlarging(Node& node, Builder& builder) {
  const Node* source = node.inputs.empty() ? nullptr : enlargement_of(node.inputs[0]);
  if (source == nullptr) {
    return {};
  }
  const bool repeats =
      source->as<op::Resize>()->interpolation == op::Interpolation::nearest && works_per_channel(&node);
  if (!mixes_only_channels(&node) && !adds_bias(&node) && !repeats) {
    return {};
  }
  return enlarged_like(*source, reapplied(builder, node, source->inputs[0]), builder);
}

/// Whether mixing a part into so many channels while it is small saves more than the layers that it adds.
bool is_worth_mixing_apart(const Value* part, std::int64_t outputs) {
  constexpr std::int64_t kFewestChannels = 32;
  const Node* source = enlargement_of(part);
  return source != nullptr && part->shape.back().is_constant() &&
         part->shape.back().value() >= std::max(kFewestChannels, outputs / 2) &&
         estimated_size(part) >= 2 * estimated_size(source->inputs[0]);
}

/// The Concat of channels that the node mixes, if nothing else needs it whole.
const Node* concat_mixed_by(const Node& node) {
  constexpr std::size_t kMostUsers = 4;
  const auto mixes_all = [](const Node* user) {
    return mixes_only_channels(user) && groups_of(user->op) == 1 && is_cheap_to_copy(user->inputs[1]);
  };
  const Node* concat = mixes_all(&node) ? produced_by<op::Concat>(node.inputs[0]) : nullptr;
  if (concat == nullptr) {
    return nullptr;
  }
  const Value& joined = *concat->output();
  const auto has_fixed_channels = [](const Value* part) { return part->shape.back().is_constant(); };
  const bool suits = concat->as<op::Concat>()->axis == joined.rank() - 1 && joined.exports == 0 &&
                     joined.users.size() <= kMostUsers && std::ranges::all_of(joined.users, mixes_all) &&
                     std::ranges::all_of(concat->inputs, has_fixed_channels);
  return suits ? concat : nullptr;
}

/// A mix of joined channels is a sum of mixes, one for each part. In a feature pyramid some parts are
/// enlarged, and those are mixed first.
Patch mix_parts_before_enlarging(Node& node, Builder& builder) {
  const Node* concat = concat_mixed_by(node);
  const auto is_apart = [&](const Value* part) {
    return is_worth_mixing_apart(part, node.output()->shape.back().value());
  };
  if (concat == nullptr || std::ranges::none_of(concat->inputs, is_apart)) {
    return {};
  }
  const int channel_axis = has_transposed_weights(node.op) ? -1 : -2;
  std::vector<Value*> terms;
  std::vector<Value*> rest;
  std::vector<Value*> weights_of_rest;
  Dim first_channel = 0;
  for (Value* part : concat->inputs) {
    Value* weights = builder.slice(node.inputs[1], channel_axis, first_channel, part->shape.back());
    first_channel = first_channel + part->shape.back();
    if (is_apart(part)) {
      const Node& source = *part->producer;
      terms.push_back(enlarged_like(source, builder.emit(node.op, {source.inputs[0], weights}), builder));
    } else {
      rest.push_back(part);
      weights_of_rest.push_back(weights);
    }
  }
  if (!rest.empty()) {
    terms.push_back(
        builder.emit(node.op, {builder.concat(rest, -1), builder.concat(weights_of_rest, channel_axis)}));
  }
  return std::accumulate(terms.rbegin() + 1, terms.rend(), terms.back(),
                         [&](Value* sum, Value* term) { return builder.add(sum, term); });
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
      {"mix a concat's parts before enlarging", mix_parts_before_enlarging},
  };
}

}  // namespace strop::passes
