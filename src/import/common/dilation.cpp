#include "import/common/dilation.h"

#include <algorithm>
#include <optional>

#include "base/convert.h"

namespace strop::compose {
namespace {

template <class T>
const T* made_by(const Value* x) {
  return x->producer != nullptr ? x->producer->as<T>() : nullptr;
}

Value* before_reshapes(Value* x) {
  while (made_by<op::Reshape>(x) != nullptr) {
    x = x->producer->inputs[0];
  }
  return x;
}

/// The one input of an element-wise node that is not a constant for each channel, or null.
Value* varying_input(const Node& node) {
  const auto varies = [](const Value* input) { return !input->constant || input->rank() > 1; };
  if (std::ranges::count_if(node.inputs, varies) != 1) {
    return nullptr;
  }
  Value* input = *std::ranges::find_if(node.inputs, varies);
  return input->shape == node.output()->shape ? input : nullptr;
}

/// A convolution, and the element-wise nodes that follow it.
struct ConvolutionChain {
  const Node* convolution = nullptr;
  std::vector<const Node*> tail = {};
};

std::optional<ConvolutionChain> find_chain(Value* x) {
  const Dim channels = x->shape.back();
  ConvolutionChain chain;
  while (x != nullptr && x->rank() > 0 && x->shape.back() == channels) {
    if (made_by<op::Conv>(x) != nullptr) {
      chain.convolution = x->producer;
      std::ranges::reverse(chain.tail);
      return chain;
    }
    if (made_by<op::Apply>(x) != nullptr) {
      chain.tail.push_back(x->producer);
      x = varying_input(*x->producer);
    } else {
      x = made_by<op::Reshape>(x) != nullptr ? x->producer->inputs[0] : nullptr;
    }
  }
  return std::nullopt;
}

/// An image that `space_to_batch` has dealt out.
struct DealtImage {
  Value* padded = nullptr;  ///< under any shape
  Dims shape;               ///< of the padded image
  Dims dealt_shape;
};

std::optional<DealtImage> find_dealt_image(Value* x, const std::vector<std::int64_t>& blocks) {
  x = before_reshapes(x);
  const int count = static_cast<int>(blocks.size());
  const auto* transpose = made_by<op::Transpose>(x);
  if (transpose == nullptr || x->rank() != 2 * count + 2 || transpose->permutation[count] != 0) {
    return std::nullopt;
  }
  // x is [block..., batch, grid..., channels], from [batch, (grid, block)..., channels].
  DealtImage image = {before_reshapes(x->producer->inputs[0]), {x->shape.begin() + count, x->shape.end()}};
  image.dealt_shape = image.shape;
  for (int i = 0; i < count; ++i) {
    if (transpose->permutation[i] != 2 * i + 2 || transpose->permutation[count + 1 + i] != 2 * i + 1 ||
        x->shape[i] != blocks[i]) {
      return std::nullopt;
    }
    image.shape[i + 1] = image.shape[i + 1] * blocks[i];
    image.dealt_shape[0] = image.dealt_shape[0] * blocks[i];
  }
  return image;
}

/// The convolution's window along the blocked axes. A one-dimensional layer adds an axis of size 1 around it.
std::optional<Window> window_over(const Node& convolution, const Dims& shape) {
  Window window = convolution.as<op::Conv>()->window;
  const auto is_plain = [](const WindowAxis& axis) { return axis == WindowAxis{.size = axis.size}; };
  if (!std::ranges::all_of(window, is_plain)) {
    return std::nullopt;
  }
  Dims seen = convolution.inputs[0]->shape;
  for (std::size_t i = 0; i < window.size() && seen.size() > shape.size(); ++i) {
    if (seen[i + 1] == 1 && window[i].size == 1) {
      seen.erase(seen.begin() + static_cast<std::ptrdiff_t>(i) + 1);
      window.erase(window.begin() + static_cast<std::ptrdiff_t>(i));
    }
  }
  return seen == shape ? std::optional(window) : std::nullopt;
}

/// The image without its padding, which moves into the window, where that is zeros on the spatial axes.
Value* absorb_padding(Builder& b, const DealtImage& image, Window& window) {
  const auto* pad = made_by<op::Pad>(image.padded);
  if (pad == nullptr || pad->mode != op::PadMode::constant ||
      image.padded->rank() != std::ssize(image.shape)) {
    return b.reshape(image.padded, image.shape);
  }
  Value* bare = image.padded->producer->inputs[0];
  const std::optional<Tensor>& fill = image.padded->producer->inputs[1]->constant;
  bool fits = fill && to_vector<double>(*fill) == std::vector{0.0};
  for (int axis = 0; axis < bare->rank(); ++axis) {
    const bool is_spatial = axis > 0 && axis < bare->rank() - 1;
    fits = fits && image.padded->shape[axis] == image.shape[axis] &&
           (is_spatial ? is_less(pad->before[axis], 0) == false && is_less(pad->after[axis], 0) == false
                       : pad->before[axis] == 0 && pad->after[axis] == 0);
  }
  if (!fits) {
    return b.reshape(image.padded, image.shape);
  }
  for (std::size_t i = 0; i < window.size(); ++i) {
    window[i].pad_before = pad->before[i + 1];
    window[i].pad_after = pad->after[i + 1];
  }
  return bare;
}

}  // namespace

Value* as_dilated_convolution(Builder& b, Value* x, const std::vector<std::int64_t>& blocks,
                              const Dims& crops) {
  const auto chain = x->shape.size() == blocks.size() + 2 ? find_chain(x) : std::nullopt;
  const auto image = chain ? find_dealt_image(chain->convolution->inputs[0], blocks) : std::nullopt;
  auto window = image ? window_over(*chain->convolution, image->dealt_shape) : std::nullopt;
  if (!window || x->shape[0] != image->dealt_shape[0]) {
    return nullptr;
  }
  for (std::size_t i = 0; i < blocks.size(); ++i) {
    if (x->shape[i + 1] != image->dealt_shape[i + 1] - (*window)[i].size + 1) {
      return nullptr;
    }
  }

  // Cropping the result is the same as padding less, as far as there is padding.
  Value* input = absorb_padding(b, *image, *window);
  Dims weight_shape;
  Dims starts;
  for (std::size_t i = 0; i < blocks.size(); ++i) {
    WindowAxis& axis = (*window)[i];
    const auto reduce = [](Dim& pad, const Dim& crop) {
      const bool suffices = is_less(pad, crop) == false;
      pad = suffices ? pad - crop : pad;
      return suffices;
    };
    axis.dilation = blocks[i];
    starts.push_back(reduce(axis.pad_before, crops[2 * i]) ? 0 : crops[2 * i]);
    reduce(axis.pad_after, crops[2 * i + 1]);
    weight_shape.emplace_back(axis.size);
  }

  const Node& plain = *chain->convolution;
  weight_shape.insert(weight_shape.end(), plain.inputs[1]->shape.end() - 2, plain.inputs[1]->shape.end());
  b.set_sources(plain.sources);
  Value* y = b.emit(op::Conv{*window, plain.as<op::Conv>()->groups},
                    {input, b.reshape(plain.inputs[1], weight_shape)});
  for (std::size_t i = 0; i < blocks.size(); ++i) {
    const Dim size = x->shape[i + 1] * blocks[i] - crops[2 * i] - crops[2 * i + 1];
    y = b.slice(y, static_cast<std::int64_t>(i) + 1, starts[i], size);
  }
  for (const Node* node : chain->tail) {
    std::vector<Value*> inputs = node->inputs;
    std::ranges::replace(inputs, varying_input(*node), y);
    b.set_sources(node->sources);
    y = b.emit(node->op, inputs);
  }
  return y;
}

}  // namespace strop::compose
