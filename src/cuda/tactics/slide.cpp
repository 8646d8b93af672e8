#include "cuda/tactics/slide.h"

#include <fmt/core.h>

#include <numeric>

#include "base/arithmetic.h"
#include "graph/query.h"

namespace strop::cuda {
namespace {

Slide forward_slide(const WindowAxis& axis, std::int64_t input, std::int64_t output) {
  Slide slide = {input, output, output, axis.size, axis.stride, axis.dilation, axis.pad_before.value()};
  slide.weights.resize(axis.size);
  std::iota(slide.weights.begin(), slide.weights.end(), 0);
  return slide;
}

/// Input i adds weight k to place `i * stride + k * dilation` of the uncropped result. So place
/// `q * stride + p` takes input q - j with the weight for which `k * dilation` is `j * stride + p`.
Slide transposed_slide(const WindowAxis& axis, std::int64_t input, std::int64_t output) {
  const std::int64_t reach = (axis.size - 1) * axis.dilation;
  const std::int64_t first_position = floor_div(axis.pad_before.value(), axis.stride);
  Slide slide = {.input = input, .output = output, .phases = axis.stride, .weights = {}};
  slide.dilation = axis.stride == 1 ? axis.dilation : 1;
  slide.size = reach / (axis.stride * slide.dilation) + 1;
  slide.before = (slide.size - 1) * slide.dilation - first_position;
  slide.crop = axis.pad_before.value() - first_position * axis.stride;
  slide.places = ceil_div(output + slide.crop, axis.stride);
  for (std::int64_t phase = 0; phase < slide.phases; ++phase) {
    for (std::int64_t back = slide.size - 1; back >= 0; --back) {
      const std::int64_t place = back * slide.dilation * axis.stride + phase;
      slide.weights.push_back(place <= reach && place % axis.dilation == 0 ? place / axis.dilation : -1);
    }
  }
  return slide;
}

}  // namespace

std::optional<Slides> Slides::of(const Node& node) {
  const Window* const window = window_of(node.op);
  Slides slides;
  if (window == nullptr || window->size() > slides.axes.size() || !has_proportionate_window(node)) {
    return std::nullopt;
  }
  const auto slide_of = node.as<op::ConvTranspose>() != nullptr ? transposed_slide : forward_slide;
  for (std::size_t axis = 0; axis < window->size(); ++axis) {
    slides.axes[slides.axes.size() - window->size() + axis] = slide_of(
        (*window)[axis], node.inputs[0]->shape[axis + 1].value(), node.output()->shape[axis + 1].value());
  }
  return slides;
}

void Slides::write(KernelWriter& kernel) const {
  constexpr std::array kNames = {"Depth", "Height", "Width"};
  for (std::size_t index = 0; index < axes.size(); ++index) {
    const Slide& axis = axes[index];
    kernel.type(kNames[index], fmt::format("Slide<{}, {}, {}, {}, {}, {}, {}, {}, {}, {}>", axis.input,
                                           axis.output, axis.places, axis.size, axis.step, axis.dilation,
                                           axis.before, axis.phases, axis.crop, axis.pool));
  }
}

bool is_depthwise(const Node& node) {
  const std::int64_t groups = groups_of(node.op);
  return node.as<op::ConvTranspose>() == nullptr && groups > 1 &&
         node.inputs[0]->shape.back().value() == groups && node.output()->shape.back().value() == groups;
}

}  // namespace strop::cuda
