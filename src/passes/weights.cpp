#include <algorithm>
#include <cmath>

#include "passes/query.h"
#include "passes/rules.h"

namespace strop::passes {
namespace {

/// The constant weights of a Conv, ConvTranspose or MatMul, seen as a map between channels.
class ChannelMap {
 public:
  explicit ChannelMap(const Node& node) : weights_(*node.inputs[1]->constant) {
    if (const auto* conv = node.as<op::Conv>()) {
      groups_ = conv->groups;
    } else if (const auto* transposed_conv = node.as<op::ConvTranspose>()) {
      groups_ = transposed_conv->groups;
    } else {
      output_major_ = node.as<op::MatMul>()->transpose_b;
    }
    columns_ = weights_.shape().back();
    rows_ = weights_.shape()[weights_.shape().size() - 2];
  }

  std::int64_t inputs() const { return output_major_ ? columns_ : rows_ * groups_; }
  std::int64_t outputs() const { return output_major_ ? rows_ : columns_; }

  /// The weights, each times the scales of the two channels that it joins.
  Tensor scaled(const std::vector<float>& input_scales, const std::vector<float>& output_scales) const {
    Tensor result(DType::f32, weights_.shape());
    float* to = result.values<float>().data();
    const float* by_input = input_scales.data();
    const float* by_output = output_scales.data();
    for_each_weight([&](float weight, std::int64_t input, std::int64_t output) {
      *to++ = weight * by_input[input] * by_output[output];
    });
    return result;
  }

  /// The outputs for an input that is `channels` everywhere.
  Tensor response(const std::vector<float>& channels) const {
    std::vector<double> sums(static_cast<std::size_t>(outputs()));
    for_each_weight([&](float weight, std::int64_t input, std::int64_t output) {
      sums[output] += static_cast<double>(weight) * channels[input];
    });
    return Tensor::of<float>({outputs()}, {sums.begin(), sums.end()});
  }

 private:
  /// Calls `visit(weight, input channel, output channel)` in the order of storage.
  template <class Visit>
  void for_each_weight(Visit visit) const {
    const float* weight = weights_.values<const float>().data();
    const std::int64_t group_columns = columns_ / groups_;
    for (std::int64_t line = 0; line < weights_.size() / columns_; ++line) {
      for (std::int64_t group = 0; group < groups_; ++group) {
        const std::int64_t row = group * rows_ + line % rows_;
        for (std::int64_t column = group * group_columns; column < (group + 1) * group_columns; ++column) {
          visit(*weight++, output_major_ ? column : row, output_major_ ? row : column);
        }
      }
    }
  }

  Tensor weights_;
  std::int64_t groups_ = 1;
  std::int64_t rows_ = 0;
  std::int64_t columns_ = 0;
  bool output_major_ = false;
};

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

bool reads_padding(const Window& window) {
  return std::ranges::any_of(
      window, [](const WindowAxis& axis) { return axis.pad_before != 0 || axis.pad_after != 0; });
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
  if (const auto* conv = node.as<op::Conv>(); conv != nullptr && reads_padding(conv->window)) {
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
