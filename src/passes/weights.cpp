#include <algorithm>
#include <cmath>

#include "passes/channel_map.h"
#include "passes/query.h"
#include "passes/rules.h"
#include "passes/windows.h"

namespace strop::passes {
namespace {

/// The number for each of `count` channels, if the step applies a finite per-channel constant to a value.
std::optional<std::vector<float>> channel_constants(const Node* step, Function function, std::int64_t count) {
  if (!applies_constant(step, function) || !is_per_channel(step->inputs[1], step->inputs[0])) {
    return std::nullopt;
  }
  const std::span<const float> numbers = step->inputs[1]->constant->values<const float>();
  if (!std::ranges::all_of(numbers, [](float number) { return std::isfinite(number); })) {
    return std::nullopt;
  }
  if (numbers.size() == 1) {
    return std::vector<float>(static_cast<std::size_t>(count), numbers[0]);
  }
  return std::vector<float>(numbers.begin(), numbers.end());
}

/// The scale that the product's only user applies.
std::optional<std::vector<float>> scale_after(const Node& product, std::int64_t count) {
  const Value* result = product.output();
  return result->has_one_use() ? channel_constants(result->users[0], Function::multiply, count)
                               : std::nullopt;
}

/// Takes the scales on both sides at once, so that large weights are copied once.
Patch scale_weights(Node& node, Builder& builder) {
  if (!has_constant_weights(&node)) {
    return {};
  }
  const ChannelMap map(node);
  Value* x = node.inputs[0];
  const auto before =
      x->has_one_use() ? channel_constants(x->producer, Function::multiply, map.inputs()) : std::nullopt;
  const auto after = scale_after(node, map.outputs());
  if (!before && !after) {
    return {};
  }
  if (!is_cheap_to_copy(node.inputs[1])) {
    return Patch::declined("the weights are shared");
  }
  const Tensor weights =
      map.scaled(before.value_or(std::vector<float>(static_cast<std::size_t>(map.inputs()), 1)),
                 after.value_or(std::vector<float>(static_cast<std::size_t>(map.outputs()), 1)));
  Value* result = builder.emit(node.op, {before ? x->producer->inputs[0] : x, builder.constant(weights)});
  Patch patch;
  patch.replacements.push_back({after ? node.output()->users[0]->output() : node.output(), result});
  return patch;
}

Patch shift_into_bias(Node& node, Builder& builder) {
  constexpr float kLargestShift = 256;  // A larger one would drown the input's digits in the sums.
  if (!has_constant_weights(&node) || node.as<op::ConvTranspose>() != nullptr ||
      !node.inputs[0]->has_one_use()) {
    return {};
  }
  const ChannelMap map(node);
  const Node* step = node.inputs[0]->producer;
  const auto shift = channel_constants(step, Function::add, map.inputs());
  if (!shift || has_constant_weights(step->inputs[0]->producer)) {
    return {};  // Another product's bias costs nothing where it is.
  }
  if (const auto* conv = node.as<op::Conv>(); conv != nullptr && !is_unpadded(conv->window)) {
    return Patch::declined("the padding is not shifted");
  }
  if (std::ranges::any_of(*shift, [](float number) { return std::abs(number) > kLargestShift; })) {
    return Patch::declined("the shift is too large");
  }
  return builder.add(builder.emit(node.op, {step->inputs[0], node.inputs[1]}),
                     builder.constant(map.response(*shift)));
}

}  // namespace

Rules weight_rules() {
  return {
      {"fold a shift into a bias", shift_into_bias},
      {"fold a scale into weights", scale_weights},
  };
}

}  // namespace strop::passes
