// Resampling images. TensorFlow computes positions in float32, and where its rounding shows, so does this.

#include "import/common/movement.h"
#include "import/tensorflow/call.h"
#include "import/tensorflow/parts.h"

namespace strop::tensorflow {
namespace {

using compose::Channels;
using op::Coordinates;

Coordinates coordinates_of(Call& call) {
  const bool align_corners = call.flag("align_corners");
  const bool half_pixel = call.flag("half_pixel_centers");
  require(!align_corners || !half_pixel, "align_corners and half_pixel_centers exclude each other");
  if (align_corners) {
    return Coordinates::align_corners;
  }
  return half_pixel ? Coordinates::half_pixel : Coordinates::asymmetric;
}

Dims image_sizes(Call& call, std::size_t index) {
  Dims sizes = call.sizes(index);
  require(call.input(0)->rank() == 4 && sizes.size() == 2, "an image of rank 4 and two sizes are needed");
  return sizes;
}

Value* as_float(Builder& b, const Dim& size) {
  return b.cast(b.from_dim(size), DType::f32);
}

/// The input cells that one output cell spans.
Value* scale_of(Builder& b, const Dim& from, const Dim& to, Coordinates coordinates) {
  const Dim corner = coordinates == Coordinates::align_corners ? min(max(to - 1, 0), 1) : 0;
  return b.divide(as_float(b, from - corner), as_float(b, to - corner));
}

/// [to]: (i + offset) * scale for each output cell i.
Value* source_positions(Builder& b, const Dim& from, const Dim& to, Coordinates coordinates, double offset) {
  Value* cells = b.add(b.cast(compose::iota(b, to), DType::f32), offset);
  return b.multiply(cells, scale_of(b, from, to, coordinates));
}

Value* nearest_inside(Builder& b, Value* cells, const Dim& size) {
  return b.apply(Function::minimum, b.apply(Function::maximum, b.cast(cells, DType::i64), 0.0),
                 b.from_dim(size - 1));
}

/// Whether every position is far from a tie or exactly on it, as when enlarging by a small whole factor.
bool has_exact_positions(const Dim& from, const Dim& to, Coordinates coordinates) {
  constexpr std::int64_t kLargestFactor = 32;
  for (std::int64_t factor = 1; factor <= kLargestFactor; ++factor) {
    const bool is_power_of_two = (factor & (factor - 1)) == 0;
    if (to == from * factor) {
      return coordinates == Coordinates::half_pixel ||
             (coordinates == Coordinates::asymmetric && is_power_of_two);
    }
  }
  return false;
}

Outputs resize_nearest(Call& call) {
  Builder& b = call.builder();
  Value* x = call.input(0);
  const Dims sizes = image_sizes(call, 1);
  const Coordinates coordinates = coordinates_of(call);
  if (has_exact_positions(x->shape[1], sizes[0], coordinates) &&
      has_exact_positions(x->shape[2], sizes[1], coordinates)) {
    const op::Resize repeat = {.coordinates = Coordinates::asymmetric, .rounding = op::Rounding::floor};
    return compose::resize_image(b, x, sizes, repeat, Channels::last);
  }
  for (const int axis : {1, 2}) {
    const double offset = coordinates == Coordinates::half_pixel ? 0.5 : 0;
    Value* positions = source_positions(b, x->shape[axis], sizes[axis - 1], coordinates, offset);
    if (coordinates == Coordinates::align_corners) {
      positions = b.add(b.cast(positions, DType::f64), 0.5);
    }
    x = b.gather(x, nearest_inside(b, positions, x->shape[axis]), axis);
  }
  return x;
}

Outputs resize_linear(Call& call) {
  return resize_bilinear(call.builder(), call.input(0), image_sizes(call, 1), coordinates_of(call));
}

/// The sums of `weights` [size, taps] times the `cells` [size, taps] of an axis of an image.
Value* weighted_cells(Builder& b, Value* x, int axis, Value* cells, Value* weights) {
  Value* taps = b.gather(x, nearest_inside(b, cells, x->shape[axis]), axis);
  Dims shape = weights->shape;
  shape.resize(taps->rank() - axis, 1);
  return b.reduce(op::Reduction::sum, b.multiply(taps, b.reshape(weights, shape)), {axis + 1}, false);
}

/// Keys' cubic kernel with coefficient `a`, at distances up to 2.
Value* cubic_kernel(Builder& b, Value* distance, double a) {
  const auto polynomial = [&](std::initializer_list<double> coefficients) {
    Value* sum = b.scalar(0, DType::f32);
    for (const double coefficient : coefficients) {
      sum = b.add(b.multiply(sum, distance), coefficient);
    }
    return sum;
  };
  return b.select(b.apply(Function::less_equal, distance, 1.0), polynomial({a + 2, -(a + 3), 0, 1}),
                  polynomial({a, -5 * a, 8 * a, -4 * a}));
}

/// TensorFlow looks its weights up in a table, which moves results by up to a thousandth from op::Resize's.
Outputs resize_cubic(Call& call) {
  constexpr double kTableSize = 1024;
  Builder& b = call.builder();
  Value* x = b.cast(call.input(0), DType::f32);
  const Dims sizes = image_sizes(call, 1);
  const Coordinates coordinates = coordinates_of(call);
  const bool is_centred = coordinates == Coordinates::half_pixel;
  const double offset = is_centred ? 0.5 : 0;
  Value* taps = b.constant(Tensor::of<float>({4}, {-1, 0, 1, 2}));
  for (const int axis : {1, 2}) {
    const Dim from = x->shape[axis];
    Value* positions = b.subtract(source_positions(b, from, sizes[axis - 1], coordinates, offset), offset);
    positions = b.unsqueeze(positions, {1});
    Value* whole = b.apply(Function::floor, positions);
    Value* entry = b.apply(Function::round, b.multiply(b.subtract(positions, whole), kTableSize));
    Value* distance = b.apply(Function::abs, b.subtract(b.divide(entry, kTableSize), taps));
    Value* weights = cubic_kernel(b, distance, is_centred ? -0.5 : -0.75);
    Value* cells = b.add(whole, taps);
    if (is_centred) {
      Value* is_inside = b.apply(Function::equal, cells, b.cast(nearest_inside(b, cells, from), DType::f32));
      weights = b.multiply(weights, b.cast(is_inside, DType::f32));
      weights = b.divide(weights, b.reduce(op::Reduction::sum, weights, {1}, true));
    }
    x = weighted_cells(b, x, axis, cells, weights);
  }
  return x;
}

/// Each input cell counts by the share of it that the output cell covers.
Outputs resize_area(Call& call) {
  Builder& b = call.builder();
  Value* x = b.cast(call.input(0), DType::f32);
  const Dims sizes = image_sizes(call, 1);
  const Coordinates coordinates = coordinates_of(call);
  for (const int axis : {1, 2}) {
    const Dim from = x->shape[axis];
    const Dim& to = sizes[axis - 1];
    Value* starts = b.unsqueeze(source_positions(b, from, to, coordinates, 0), {1});
    Value* ends = b.unsqueeze(source_positions(b, from, to, coordinates, 1), {1});
    Value* taps = compose::iota(b, ceil_div(from, max(to - 1, 1)) + 1);
    Value* cells = b.add(b.apply(Function::floor, starts), b.cast(taps, DType::f32));
    Value* covered = b.subtract(b.apply(Function::minimum, b.add(cells, 1.0), ends),
                                b.apply(Function::maximum, cells, starts));
    Value* weights = b.divide(b.apply(Function::maximum, covered, 0.0), scale_of(b, from, to, coordinates));
    x = weighted_cells(b, x, axis, cells, weights);
  }
  return x;
}

Outputs crop_and_resize(Call& call) {
  using enum op::Interpolation;
  const Shape sizes = to_shape(image_sizes(call, 3));
  const op::CropAndResize crop = {
      .height = sizes[0],
      .width = sizes[1],
      .interpolation = call.choice<op::Interpolation>("method", {{"bilinear", linear}, {"nearest", nearest}}),
      .extrapolation = static_cast<float>(call.number("extrapolation_value", 0))};
  return call.builder().emit(crop, {call.input(0), call.input(1), call.input(2)});
}

}  // namespace

Value* resize_bilinear(Builder& b, Value* x, const Dims& sizes, Coordinates coordinates) {
  const op::Resize linear = {.interpolation = op::Interpolation::linear, .coordinates = coordinates};
  return compose::resize_image(b, b.cast(x, DType::f32), sizes, linear, Channels::last);
}

std::vector<Operation> image_operations() {
  return {
      {"CropAndResize", crop_and_resize},        {"ResizeArea", resize_area},
      {"ResizeBicubic", resize_cubic},           {"ResizeBilinear", resize_linear},
      {"ResizeNearestNeighbor", resize_nearest},
  };
}

}  // namespace strop::tensorflow
