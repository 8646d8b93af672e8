#include "cpu/tactics/geometry.h"

#include <fmt/core.h>

#include "base/arithmetic.h"
#include "cpu/tactic.h"
#include "graph/query.h"

namespace strop::cpu {
namespace {

SlidingAxis forward_axis(const WindowAxis& window, std::int64_t input, std::int64_t output) {
  SlidingAxis axis = {.input = input,
                      .output = output,
                      .size = window.size,
                      .positions = output,
                      .input_step = window.stride,
                      .before = window.pad_before.value(),
                      .span = span_of(window),
                      .phases = {{}}};
  for (std::int64_t index = 0; index < window.size; ++index) {
    axis.phases[0].push_back({index * window.dilation, index});
  }
  return axis;
}

/// Tap k reaches the outputs of one phase only, and there it acts as a tap of an ordinary convolution.
SlidingAxis transposed_axis(const WindowAxis& window, std::int64_t input, std::int64_t output) {
  const auto reach = [&](std::int64_t index) { return index * window.dilation - window.pad_before.value(); };
  const auto lag = [&](std::int64_t index) { return floor_div(reach(index), window.stride); };
  SlidingAxis axis = {.input = input,
                      .output = output,
                      .size = window.size,
                      .positions = ceil_div(output, window.stride),
                      .before = lag(window.size - 1),
                      .span = lag(window.size - 1) - lag(0) + 1,
                      .phases = std::vector<std::vector<Tap>>(window.stride)};
  for (std::int64_t index = window.size - 1; index >= 0; --index) {
    axis.phases[reach(index) - lag(index) * window.stride].push_back({axis.before - lag(index), index});
  }
  return axis;
}

SlidingAxis pointwise_axis(std::int64_t size) {
  return {.input = size, .output = size, .positions = size};
}

/// A window that slides only within a volume's planes, or only through them, is one over an image.
void flatten_volume(std::vector<SlidingAxis>& axes, std::int64_t& batch) {
  if (axes.size() == 3 && axes[0].is_pointwise()) {
    batch *= axes[0].input;
    axes.erase(axes.begin());
  } else if (axes.size() == 3 && axes[1].is_pointwise() && axes[2].is_pointwise()) {
    axes[1] = pointwise_axis(axes[1].input * axes[2].input);
    axes.pop_back();
  }
}

std::optional<Geometry> window_geometry(const Node& node, const Window& window) {
  const Shape input = to_shape(node.inputs[0]->shape);
  const Shape output = to_shape(node.output()->shape);
  if (!has_proportionate_window(node)) {
    return std::nullopt;
  }
  const std::int64_t groups = node.as<op::Pool>() != nullptr ? output.back() : groups_of(node.op);
  Geometry geometry = {input.front(), input.back(), output.back(), groups};
  const auto make_axis = node.as<op::ConvTranspose>() != nullptr ? transposed_axis : forward_axis;
  std::vector<SlidingAxis> axes;
  for (std::size_t i = 0; i < window.size(); ++i) {
    if (SlidingAxis axis = make_axis(window[i], input[i + 1], output[i + 1]);
        axis.input > 1 || !axis.is_pointwise()) {
      axes.push_back(std::move(axis));
    }
  }
  flatten_volume(axes, geometry.batch);
  if (axes.size() > geometry.axes.size()) {
    return std::nullopt;
  }
  std::ranges::move(axes, geometry.axes.begin());
  geometry.rank = std::max(static_cast<int>(axes.size()), 1);
  return geometry;
}

std::optional<Geometry> matrix_geometry(const Node& node) {
  const Shape left = to_shape(node.inputs[0]->shape);
  const std::int64_t outputs = node.output()->shape.back().value();
  if (element_count(to_shape(node.inputs[1]->shape)) != left.back() * outputs) {
    return std::nullopt;
  }
  Geometry geometry = {.channels = left.back(), .outputs = outputs};
  const auto add_axis = [&](int index, std::int64_t size) {
    geometry.axes[index] = pointwise_axis(size);
    geometry.rank = index + 1;
  };
  const std::int64_t rows = element_count(left) / left.back();
  // Images keep their rows, so that the product can join a chain of bands.
  const std::int64_t width = left.size() == 4 && left[1] > 1 ? left[2] : 1;
  add_axis(0, rows / width);
  if (width > 1) {
    add_axis(1, width);
  }
  return geometry;
}

}  // namespace

std::optional<Geometry> Geometry::of(const Node& node) {
  const bool has_geometry = holds_any<op::Conv, op::ConvTranspose, op::Pool, op::MatMul>(node.op);
  return has_geometry && is_plain_float(node) ? of_any_type(node) : std::nullopt;
}

std::optional<Geometry> Geometry::of_any_type(const Node& node) {
  if (const Window* window = window_of(node.op)) {
    return window_geometry(node, *window);
  }
  return is_matrix_product(node.op) ? matrix_geometry(node) : std::nullopt;
}

std::int64_t Geometry::groups_that_fill(std::int64_t lanes) const {
  std::int64_t count = lanes / (outputs / groups);
  while (count > 1 && groups % count != 0) {
    --count;
  }
  return std::max<std::int64_t>(count, 1);
}

std::array<std::int64_t, 3> Geometry::phase(std::int64_t index) const {
  const std::int64_t outer = index / axes[2].output_step();
  return {outer / axes[1].output_step(), outer % axes[1].output_step(), index % axes[2].output_step()};
}

Range Geometry::pixels_of(Range rows) const {
  const SlidingAxis& axis = axes[0];
  const auto first_pixel = [&](std::int64_t row) {
    if (axis.output_step() > 1) {
      row = row / axis.positions * axis.output + row % axis.positions * axis.output_step();
    }
    return row * axes[1].output * axes[2].output;
  };
  return {first_pixel(rows.begin), first_pixel(rows.end)};
}

std::optional<Bands> Geometry::bands(std::int64_t reach) const {
  if (phase_count() > 1) {
    return std::nullopt;
  }
  const auto input_of = [axis = axes[0], reach](Range rows) {
    const std::int64_t last_read = std::clamp<std::int64_t>(axis.cells() - axis.before, 0, axis.input);
    const auto input_row = [&](std::int64_t row, std::int64_t offset) {
      const std::int64_t cell = row % axis.positions * axis.input_step + offset - axis.before;
      return row / axis.positions * axis.input + std::clamp<std::int64_t>(cell, 0, last_read);
    };
    return Range{input_row(rows.begin, 0), input_row(rows.end - 1, std::max(axis.span, reach))};
  };
  return Bands{.input_rows = batch * axes[0].input,
               .rows = rows(),
               .rows_per_image = axes[0].positions,
               .input_of = input_of};
}

std::string Geometry::tap_pattern() const {
  std::string text;
  for (const SlidingAxis& axis : axes) {
    if (axis.size > 1 || axis.output_step() > 1) {
      for (const std::vector<Tap>& taps : axis.phases) {
        text += taps.empty() ? " -" : fmt::format(" {}@{}", taps.front().index, taps.front().offset);
      }
    }
  }
  return text;
}

BandHeights BandHeights::of(const Geometry& geometry, std::int64_t weight_bytes, std::int64_t row_bytes,
                            const Needs& needs, const Machine& machine) {
  const bool weights_stay = weight_bytes < machine.l2_bytes / 4;
  const std::int64_t pixels = weights_stay ? needs.pixels_for_near_weights : needs.pixels_for_far_weights;
  const std::int64_t efficient = ceil_div(pixels, geometry.positions_per_row());
  const std::int64_t budget = machine.l2_bytes / (weights_stay ? needs.parts_of_cache : 3);
  return {efficient, std::min(std::max(budget / row_bytes, efficient), geometry.rows())};
}

}  // namespace strop::cpu
