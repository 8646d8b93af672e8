// Resizing, and sampling at computed places.

#include <algorithm>
#include <cmath>

#include "base/convert.h"
#include "import/common/movement.h"
#include "import/onnx/operators.h"

namespace strop::onnx {
namespace {

using op::Interpolation;

/// floor(size * scale), with the product in float32, as ONNX Runtime has it.
Dim scaled_size(Builder& b, const Dim& size, float scale) {
  require(scale > 0 && scale <= static_cast<float>(kLargestSize), "a scale cannot be {}", scale);
  constexpr std::int64_t kDenominator = 64;
  const float numerator = scale * kDenominator;
  if (numerator == std::floor(numerator)) {
    return floor_div(size * static_cast<std::int64_t>(numerator), Dim(kDenominator));
  }
  return dim_of(b, b.cast(b.multiply(b.from_dim(size, DType::f32), scale), DType::i64));
}

std::vector<op::ResizeAxis> axes_from_scales(Builder& b, const Dims& sizes,
                                             const std::vector<float>& scales) {
  require(scales.size() == sizes.size(), "{} scales were given for {} axes", scales.size(), sizes.size());
  std::vector<op::ResizeAxis> axes;
  axes.reserve(sizes.size());
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    // A whole scale is the ratio of the sizes, which is the plainer way to say it.
    axes.push_back({scaled_size(b, sizes[i], scales[i]), scales[i] == std::floor(scales[i]) ? 0 : scales[i]});
  }
  return axes;
}

std::vector<op::ResizeAxis> axes_from_sizes(Call& call, const Dims& sizes, const Dims& wanted) {
  require(wanted.size() == sizes.size(), "{} sizes were given for {} axes", wanted.size(), sizes.size());
  enum class Aspect : std::uint8_t { stretch, fit, cover };
  const auto aspect = call.choice<Aspect>(
      "keep_aspect_ratio_policy",
      {{"stretch", Aspect::stretch}, {"not_larger", Aspect::fit}, {"not_smaller", Aspect::cover}});
  std::vector<op::ResizeAxis> axes;
  if (aspect == Aspect::stretch) {
    for (const Dim& size : wanted) {
      axes.push_back({size});
    }
    return axes;
  }
  std::vector<double> ratios;
  ratios.reserve(sizes.size());
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    ratios.push_back(static_cast<double>(wanted[i].value()) / static_cast<double>(sizes[i].value()));
  }
  const double scale = aspect == Aspect::fit ? std::ranges::min(ratios) : std::ranges::max(ratios);
  require(scale <= kLargestSize, "a scale cannot be {}", scale);
  for (const Dim& size : sizes) {
    axes.push_back({std::llround(scale * static_cast<double>(size.value())), scale});
  }
  return axes;
}

/// Resamples with the channels last where axis 1 keeps its size, as an image's channels do.
Value* resample(Builder& b, Value* x, op::Resize how) {
  if (x->rank() < 3 || how.axes[1].size != x->shape[1]) {
    return b.emit(std::move(how), {x});
  }
  std::rotate(how.axes.begin() + 1, how.axes.begin() + 2, how.axes.end());
  return b.move_axis(b.emit(std::move(how), {b.move_axis(x, 1, -1)}), -1, 1);
}

Interpolation resize_mode(Call& call) {
  return call.choice<Interpolation>("mode", {{"nearest", Interpolation::nearest},
                                             {"linear", Interpolation::linear},
                                             {"bilinear", Interpolation::linear},
                                             {"cubic", Interpolation::cubic}});
}

/// Upsample, and Resize before opset 11.
Operands upsample(Builder& b, Call& call) {
  Value* x = call.input(0);
  std::vector<float> scales = call.reals("scales");
  if (call.has("height_scale")) {
    scales = {1, 1, call.real("height_scale", 1), call.real("width_scale", 1)};
  } else if (scales.empty()) {
    scales = to_vector<float>(b.constant_of(call.input(1), "scales"));
  }
  op::Resize how = {.interpolation = resize_mode(call), .coordinates = op::Coordinates::asymmetric};
  // The nearest cell is the one before where an axis grows, and the one after where it shrinks.
  for (const bool shrinking : {true, false}) {
    std::vector<float> step = scales;
    std::ranges::replace_if(
        step, [&](float scale) { return (scale < 1) != shrinking; }, 1.0F);
    how.axes = axes_from_scales(b, x->shape, step);
    how.rounding = shrinking ? op::Rounding::ceil : op::Rounding::floor;
    x = std::ranges::count(step, 1.0F) == x->rank() ? x : resample(b, x, how);
  }
  return {x};
}

op::Resize resize_attributes(Call& call) {
  using op::Coordinates;
  using op::Rounding;
  return {
      .interpolation = resize_mode(call),
      .coordinates = call.choice<Coordinates>(
          "coordinate_transformation_mode", {{"half_pixel", Coordinates::half_pixel},
                                             {"half_pixel_symmetric", Coordinates::half_pixel_symmetric},
                                             {"pytorch_half_pixel", Coordinates::pytorch_half_pixel},
                                             {"tf_half_pixel_for_nn", Coordinates::tf_half_pixel_for_nearest},
                                             {"align_corners", Coordinates::align_corners},
                                             {"asymmetric", Coordinates::asymmetric},
                                             {"tf_crop_and_resize", Coordinates::crop}}),
      .rounding = call.choice<Rounding>("nearest_mode", {{"round_prefer_floor", Rounding::half_down},
                                                         {"round_prefer_ceil", Rounding::half_up},
                                                         {"floor", Rounding::floor},
                                                         {"ceil", Rounding::ceil}}),
      .cubic_coefficient = call.real("cubic_coeff_a", -0.75F),
      .exclude_outside = call.flag("exclude_outside"),
      .antialias = call.flag("antialias"),
      .extrapolation = call.real("extrapolation_value", 0),
  };
}

Operands resize(Builder& b, Call& call) {
  if (call.opset() < 11) {
    return upsample(b, call);
  }
  Value* x = call.input(0);
  const Integers axes = call.integers("axes", axes_between(0, x->rank()));
  Dims sizes;
  sizes.reserve(axes.size());
  for (const std::int64_t axis : axes) {
    sizes.push_back(compose::size_at(x, axis));
  }
  call.ignore({"keep_aspect_ratio_policy"});  // it does not bear on scales
  Value* wanted = call.filled_input(3);
  std::vector<op::ResizeAxis> resized =
      wanted != nullptr
          ? axes_from_sizes(call, sizes, b.dims_of(wanted))
          : axes_from_scales(b, sizes, to_vector<float>(b.constant_of(call.input(2), "scales")));

  op::Resize how = resize_attributes(call);
  if (how.coordinates == op::Coordinates::crop) {
    const std::vector<double> roi = to_vector<double>(b.constant_of(call.input(1), "roi"));
    require(roi.size() == 2 * axes.size(), "roi has {} entries for {} axes", roi.size(), axes.size());
    for (std::size_t i = 0; i < axes.size(); ++i) {
      resized[i].crop_begin = roi[i];
      resized[i].crop_end = roi[axes.size() + i];
    }
  }
  for (const Dim& size : x->shape) {
    how.axes.push_back({size});
  }
  for (std::size_t i = 0; i < axes.size(); ++i) {
    how.axes[normalize_axis(axes[i], x->rank())] = resized[i];
  }
  return {resample(b, x, std::move(how))};
}

Operands grid_sample(Builder& b, Call& call) {
  using op::Border;
  const op::GridSample how = {
      .interpolation = call.choice<Interpolation>("mode", {{"linear", Interpolation::linear},
                                                           {"bilinear", Interpolation::linear},
                                                           {"nearest", Interpolation::nearest},
                                                           {"cubic", Interpolation::cubic},
                                                           {"bicubic", Interpolation::cubic}}),
      .border = call.choice<Border>(
          "padding_mode",
          {{"zeros", Border::zeros}, {"border", Border::clamp}, {"reflection", Border::reflect}}),
      .align_corners = call.flag("align_corners"),
  };
  return {b.move_axis(b.emit(how, {b.move_axis(call.input(0), 1, -1), call.input(1)}), -1, 1)};
}

Operands affine_grid(Builder& b, Call& call) {
  Value* theta = call.input(0);
  const Dims shape = b.dims_of(call.input(1));
  const int rank = static_cast<int>(shape.size()) - 2;
  require(rank == 2 || rank == 3, "size must have 4 or 5 entries, not {}", shape.size());
  const bool align_corners = call.flag("align_corners");
  const auto column = [&](int index) {
    return b.unsqueeze(compose::take(b, theta, 2, index), axes_between(1, 1 + rank));
  };
  Value* grid = column(rank);
  for (int index = 0; index < rank; ++index) {
    const Dim& size = shape[shape.size() - 1 - index];
    Value* doubled = b.multiply(b.cast(compose::iota(b, size, index + 1), theta->dtype), 2.0);
    Value* span = b.from_dim(align_corners ? max(size - 1, 1) : size, theta->dtype);
    Value* coordinates = b.subtract(b.divide(align_corners ? doubled : b.add(doubled, 1.0), span), 1.0);
    grid = b.add(grid, b.multiply(coordinates, column(index)));
  }
  return {grid};
}

Operands roi_align(Builder& b, Call& call) {
  constexpr std::string_view kCoordinates = "coordinate_transformation_mode";
  const op::RoiAlign how = {
      .height = call.positive("output_height", 1),
      .width = call.positive("output_width", 1),
      .samples = call.integer("sampling_ratio", 0),
      .scale = call.real("spatial_scale", 1),
      .half_pixel = (call.opset() >= 16 || call.has(kCoordinates)) &&
                    call.choice<bool>(kCoordinates, {{"half_pixel", true}, {"output_half_pixel", false}}),
      .maximum = call.choice<bool>("mode", {{"avg", false}, {"max", true}}),
  };
  return {b.move_axis(b.emit(how, {b.move_axis(call.input(0), 1, -1), call.input(1), call.input(2)}), -1, 1)};
}

constexpr Operator kSamplingOperators[] = {
    {"AffineGrid", affine_grid}, {"GridSample", grid_sample}, {"Resize", resize},
    {"RoiAlign", roi_align},     {"Upsample", upsample},      {"com.microsoft.GridSample", grid_sample},
};

}  // namespace

OperatorTable sampling_operators() {
  return kSamplingOperators;
}

}  // namespace strop::onnx
