#include <algorithm>
#include <limits>

#include "graph/infer.h"
#include "passes/axes.h"
#include "passes/query.h"
#include "passes/rules.h"

namespace strop::passes {
namespace {

bool is_unpadded(const WindowAxis& axis) {
  return axis.pad_before == 0 && axis.pad_after == 0;
}

/// Whether no position of the window lies wholly in the padding.
bool always_reads_input(const Window& window) {
  return std::ranges::all_of(window, [](const WindowAxis& axis) {
    return is_unpadded(axis) || (axis.dilation == 1 && is_less(axis.pad_before, axis.size) == true &&
                                 is_less(axis.pad_after, axis.size) == true);
  });
}

bool covers_image(const Window& window, const Value* image) {
  for (std::size_t i = 0; i < window.size(); ++i) {
    if (!is_unpadded(window[i]) || image->shape[i + 1] != window[i].size ||
        (window[i].dilation != 1 && window[i].size != 1)) {
      return false;
    }
  }
  return true;
}

/// The window that reads the Pad's input as `window` reads its output, if the Pad only grows spatial axes.
std::optional<Window> with_padding(Window window, const op::Pad& pad) {
  for (const Dims* amounts : {&pad.before, &pad.after}) {
    const auto may_crop = [](const Dim& amount) { return is_less(amount, 0) != false; };
    if (amounts->front() != 0 || amounts->back() != 0 || std::ranges::any_of(*amounts, may_crop)) {
      return std::nullopt;
    }
  }
  for (std::size_t i = 0; i < window.size(); ++i) {
    window[i].pad_before = window[i].pad_before + pad.before[i + 1];
    window[i].pad_after = window[i].pad_after + pad.after[i + 1];
  }
  return window;
}

/// The node that pads `x` with a known constant.
const Node* constant_pad_of(const Value* x) {
  const Node* pad = produced_by<op::Pad>(x);
  return pad != nullptr && pad->as<op::Pad>()->mode == op::PadMode::constant && scalar_of(pad->inputs[1])
             ? pad
             : nullptr;
}

Patch pad_in_convolution(Node& node, Builder& builder) {
  const auto* conv = node.as<op::Conv>();
  const Node* pad = conv != nullptr ? constant_pad_of(node.inputs[0]) : nullptr;
  if (pad == nullptr || scalar_of(pad->inputs[1]) != 0.0) {
    return {};
  }
  const std::optional<Window> window = with_padding(conv->window, *pad->as<op::Pad>());
  return window ? Patch(builder.emit(op::Conv{*window, conv->groups}, {pad->inputs[0], node.inputs[1]}))
                : Patch();
}

Patch pad_in_pooling(Node& node, Builder& builder) {
  const auto* pool = node.as<op::Pool>();
  const Node* pad = pool != nullptr ? constant_pad_of(node.inputs[0]) : nullptr;
  const std::optional<Window> window =
      pad != nullptr ? with_padding(pool->window, *pad->as<op::Pad>()) : std::nullopt;
  if (!window || node.output()->dtype != DType::f32) {
    return {};
  }
  Value* x = pad->inputs[0];
  const double fill = *scalar_of(pad->inputs[1]);
  if (pool->pooling != op::Pooling::maximum) {
    const bool counts_padding =
        pool->pooling == op::Pooling::padded_average || std::ranges::all_of(pool->window, is_unpadded);
    return fill == 0 && counts_padding
               ? Patch(builder.emit(op::Pool{op::Pooling::padded_average, *window}, {x}))
               : Patch();
  }
  const std::optional<Interval> bounds = interval_of(x->producer);
  const double least = std::max<double>(bounds ? bounds->low : std::numeric_limits<float>::lowest(),
                                        std::numeric_limits<float>::lowest());
  if (fill <= least && always_reads_input(*window)) {
    return builder.emit(op::Pool{op::Pooling::maximum, *window}, {x});
  }
  return Patch::declined("the padding could win the maximum");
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
  const auto is_one_cell = [](const WindowAxis& axis) { return axis.size == 1 && is_unpadded(axis); };
  if (pool == nullptr || !std::ranges::all_of(pool->window, is_one_cell)) {
    return {};
  }
  const Dims& shape = node.output()->shape;
  op::Slice slice{Dims(shape.size(), 0), shape, std::vector<std::int64_t>(shape.size(), 1)};
  std::ranges::transform(pool->window, slice.steps.begin() + 1, &WindowAxis::stride);
  return builder.emit(slice, node.inputs);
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

const Node* max_pooling_of(const Node* node) {
  const auto* pool = node != nullptr && node->epilogue.empty() ? node->as<op::Pool>() : nullptr;
  return pool != nullptr && pool->pooling == op::Pooling::maximum && always_reads_input(pool->window)
             ? node
             : nullptr;
}

/// Whether `x` is a convolution's result, perhaps with a bias, so that bounding it costs nothing.
bool is_bounded_freely(const Value* x) {
  if (x->has_one_use() && applies_constant(x->producer, Function::add)) {
    x = x->producer->inputs[0];
  }
  return exclusively_produced_by<op::Conv>(x) != nullptr;
}

Value* reapplied(Builder& builder, const Node& activation, Value* x) {
  std::vector<Value*> inputs = activation.inputs;
  inputs[0] = x;
  return builder.emit(activation.op, inputs);
}

/// A function that never falls commutes with a maximum, and there are fewer elements after pooling.
Patch activate_after_pooling(Node& node, Builder& builder) {
  const Node* activation =
      max_pooling_of(&node) != nullptr ? exclusively_produced_by<op::Apply>(node.inputs[0]) : nullptr;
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
  const Node* pool = interval_of(&node) && node.inputs[0]->has_one_use()
                         ? max_pooling_of(node.inputs[0]->producer)
                         : nullptr;
  if (pool == nullptr || !is_bounded_freely(pool->inputs[0])) {
    return {};
  }
  return builder.emit(pool->op, {reapplied(builder, node, pool->inputs[0])});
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
    const auto spares_pixels = [&](const Value* operand) { return is_per_channel(operand, x); };
    if (chain.steps.size() == kMostSteps ||
        !std::all_of(step->inputs.begin() + 1, step->inputs.end(), spares_pixels)) {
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
  return last * window.stride + Dim(window.size - 1) * window.dilation + 1 - window.pad_before;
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

Rules window_rules() {
  return {
      {"pad in a convolution", pad_in_convolution},
      {"pad in a pooling", pad_in_pooling},
      {"pool as a reduction", pool_as_reduction},
      {"pool as a slice", pool_as_slice},
      {"convolve as a product", convolution_as_product},
      {"activate after pooling", activate_after_pooling},
      {"bound before pooling", bound_before_pooling},
      {"trim a convolution", trim_convolution},
      {"crop in a transposed convolution", crop_in_transposed_convolution},
  };
}

}  // namespace strop::passes
