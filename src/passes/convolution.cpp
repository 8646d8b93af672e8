#include <algorithm>

#include "base/arithmetic.h"
#include "passes/axes.h"
#include "passes/query.h"
#include "passes/rules.h"
#include "passes/windows.h"

namespace strop::passes {
namespace {

Patch pad_in_convolution(Node& node, Builder& builder) {
  const auto* conv = node.as<op::Conv>();
  const auto padded = conv != nullptr ? window_behind_pad(node.inputs[0], conv->window) : std::nullopt;
  if (!padded || padded->fill != 0) {
    return {};
  }
  return builder.emit(op::Conv{padded->window, conv->groups}, {padded->image, node.inputs[1]});
}

/// Without a stride, a transposed convolution is a plain one with its taps reversed.
Patch untranspose_convolution(Node& node, Builder& builder) {
  const auto* conv = node.as<op::ConvTranspose>();
  if (conv == nullptr || !has_constant_weights(&node) || !is_cheap_to_copy(node.inputs[1])) {
    return {};
  }
  Window window = conv->window;
  op::Slice reversal = whole_of(node.inputs[1]);
  for (std::size_t i = 0; i < window.size(); ++i) {
    WindowAxis& axis = window[i];
    const Dim reach = span_of(axis) - 1;
    axis.pad_before = reach - axis.pad_before;
    axis.pad_after = reach - axis.pad_after;
    if (axis.stride != 1 || is_less(axis.pad_before, 0) != false || is_less(axis.pad_after, 0) != false) {
      return {};
    }
    reversal.starts[i] = axis.size - 1;
    reversal.steps[i] = -1;
  }
  return builder.emit(op::Conv{window, conv->groups},
                      {node.inputs[0], builder.emit(reversal, {node.inputs[1]})});
}

/// The numbers of first and last taps that meet nothing but padding, and that the padding can give up.
std::pair<std::int64_t, std::int64_t> idle_taps(const WindowAxis& axis, const Dim& inputs,
                                                const Dim& outputs) {
  if (!is_constant({inputs, outputs, axis.pad_before, axis.pad_after}) || inputs == 0 || outputs == 0) {
    return {0, 0};
  }
  const std::int64_t before = axis.pad_before.value();
  const std::int64_t travel = (outputs.value() - 1) * axis.stride;
  const std::int64_t first_useful = ceil_div(before - travel, axis.dilation);
  const std::int64_t last_useful = (before + inputs.value() - 1) / axis.dilation;
  if (first_useful > std::min(last_useful, axis.size - 1)) {
    return {0, 0};
  }
  return {std::clamp<std::int64_t>(first_useful, 0, before / axis.dilation),
          std::clamp<std::int64_t>(axis.size - 1 - last_useful, 0, axis.pad_after.value() / axis.dilation)};
}

/// On an image smaller than the window, the outer taps may be of no use.
Patch drop_idle_taps(Node& node, Builder& builder) {
  constexpr double kLargestShareWorthCopying = 0.75;
  const auto* conv = node.as<op::Conv>();
  if (conv == nullptr || !has_constant_weights(&node) || !is_cheap_to_copy(node.inputs[1])) {
    return {};
  }
  Window window = conv->window;
  op::Slice taps = whole_of(node.inputs[1]);
  for (std::size_t i = 0; i < window.size(); ++i) {
    WindowAxis& axis = window[i];
    const auto [front, back] = idle_taps(axis, node.inputs[0]->shape[i + 1], node.output()->shape[i + 1]);
    axis.pad_before = axis.pad_before - front * axis.dilation;
    axis.pad_after = axis.pad_after - back * axis.dilation;
    axis.size -= front + back;
    taps.starts[i] = front;
    taps.sizes[i] = axis.size;
  }
  if (static_cast<double>(product(taps.sizes).value()) >
      kLargestShareWorthCopying * estimated_size(node.inputs[1])) {
    return {};
  }
  return builder.emit(op::Conv{window, conv->groups}, {node.inputs[0], builder.emit(taps, {node.inputs[1]})});
}

Patch convolution_as_product(Node& node, Builder& builder) {
  const auto* conv = node.as<op::Conv>();
  if (conv == nullptr || conv->groups != 1 || !has_constant_weights(&node) ||
      !covers_image(conv->window, node.inputs[0])) {
    return {};
  }
  Dims rows = node.output()->shape;
  const Dim outputs = rows.back();
  rows.back() = floor_div(product(node.inputs[1]->shape), outputs);
  Value* weights = builder.reshape(node.inputs[1], {rows.back(), outputs});
  return builder.emit(op::MatMul{}, {reshaped(builder, node.inputs[0], rows), weights});
}

/// A convolution, and the element-wise nodes that alone use its result, each pixel on its own.
struct ConvolutionChain {
  const Node* convolution = nullptr;
  std::vector<const Node*> steps;  ///< last to first

  Value* rebuilt(Builder& builder, const Op& op) const {
    Value* x = builder.emit(op, convolution->inputs);
    for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
      x = reapplied(builder, **step, x);
    }
    return x;
  }
};

template <class Convolution>
std::optional<ConvolutionChain> chain_ending_in(const Value* x) {
  constexpr std::size_t kMostSteps = 8;
  ConvolutionChain chain;
  while (const Node* step = exclusively_produced_by<op::Apply>(x)) {
    x = step->inputs[0];
    if (chain.steps.size() == kMostSteps || !works_per_channel(step)) {
      return std::nullopt;
    }
    chain.steps.push_back(step);
  }
  chain.convolution = exclusively_produced_by<Convolution>(x);
  return chain.convolution != nullptr ? std::optional(chain) : std::nullopt;
}

/// One past the last position of a spatial axis that a Pool or Slice reads.
Dim end_read_by(const Node& node, std::size_t spatial_axis) {
  const std::size_t axis = spatial_axis + 1;
  const Dim last = node.output()->shape[axis] - 1;
  if (const auto* slice = node.as<op::Slice>()) {
    return slice->starts[axis] + last * std::max<std::int64_t>(slice->steps[axis], 0) + 1;
  }
  const WindowAxis& window = node.as<op::Pool>()->window[spatial_axis];
  return last * window.stride + span_of(window) - window.pad_before;
}

/// A convolution need not pad for outputs that nothing reads.
Patch trim_convolution(Node& node, Builder& builder) {
  const auto chain =
      holds_any<op::Pool, op::Slice>(node.op) ? chain_ending_in<op::Conv>(node.inputs[0]) : std::nullopt;
  if (!chain) {
    return {};
  }
  op::Conv conv = *chain->convolution->as<op::Conv>();
  for (std::size_t i = 0; i < conv.window.size(); ++i) {
    WindowAxis& axis = conv.window[i];
    const Dim end = end_read_by(node, i);
    const Dim unread = node.inputs[0]->shape[i + 1] - end;
    if (unread.is_constant() && unread.value() > 0 && axis.pad_after.is_constant() &&
        is_less(end, 1) != true) {
      axis.pad_after =
          axis.pad_after - std::min(unread.value(), axis.pad_after.value() / axis.stride) * axis.stride;
    }
  }
  if (conv.window == chain->convolution->as<op::Conv>()->window) {
    return {};
  }
  return builder.emit(node.op, {chain->rebuilt(builder, conv)});
}

/// A transposed convolution crops its own result.
Patch crop_in_transposed_convolution(Node& node, Builder& builder) {
  const auto* slice = node.as<op::Slice>();
  const auto chain = slice != nullptr ? chain_ending_in<op::ConvTranspose>(node.inputs[0]) : std::nullopt;
  if (!chain || std::ranges::any_of(slice->steps, [](std::int64_t step) { return step != 1; })) {
    return {};
  }
  const Dims& whole = node.inputs[0]->shape;
  if (slice->sizes.front() != whole.front() || slice->sizes.back() != whole.back() ||
      product(slice->sizes) == 0) {
    return {};
  }
  op::ConvTranspose conv = *chain->convolution->as<op::ConvTranspose>();
  for (std::size_t axis = 1; axis <= conv.window.size(); ++axis) {
    WindowAxis& window = conv.window[axis - 1];
    window.pad_before = window.pad_before + slice->starts[axis];
    window.pad_after = window.pad_after + whole[axis] - slice->starts[axis] - slice->sizes[axis];
  }
  return chain->rebuilt(builder, conv);
}

}  // namespace

Rules convolution_rules() {
  return {
      {"pad in a convolution", pad_in_convolution},
      {"untranspose a convolution", untranspose_convolution},
      {"drop taps that read only padding", drop_idle_taps},
      {"convolve as a product", convolution_as_product},
      {"trim a convolution", trim_convolution},
      {"crop in a transposed convolution", crop_in_transposed_convolution},
  };
}

}  // namespace strop::passes
