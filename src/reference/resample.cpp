#include "reference/resample.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/odometer.h"
#include "graph/query.h"
#include "reference/layout.h"
#include "reference/numbers.h"
#include "reference/operators.h"

namespace strop::reference {
namespace {

/// How far from a sample an interpolation looks.
double reach_of(op::Interpolation interpolation) {
  return interpolation == op::Interpolation::cubic ? 2 : 1;
}

/// The weight of an element at `distance` from a sample: a triangle, or Keys's cubic with coefficient `a`.
double weight_at(op::Interpolation interpolation, double distance, double a = -0.75) {
  const double x = std::abs(distance);
  if (x >= reach_of(interpolation)) {
    return 0;
  }
  if (interpolation != op::Interpolation::cubic) {
    return 1 - x;
  }
  return x <= 1 ? ((a + 2) * x - (a + 3)) * x * x + 1 : a * (((x - 5) * x + 8) * x - 4);
}

/// Rounds down, to a number that is safe to count on from whatever `x` is.
std::int64_t floor_position(double x) {
  constexpr double kFar = 0x1p52;
  return static_cast<std::int64_t>(std::isnan(x) ? -kFar : std::floor(std::clamp(x, -kFar, kFar)));
}

Tensor rounded_to(const Tensor& tensor, DType dtype) {
  if (is_float(dtype)) {
    return convert(tensor, dtype);
  }
  const Type type = {tensor.dtype(), to_dims(tensor.shape())};
  return convert(compute(op::Apply{Function::round}, {{tensor}, type}), dtype);
}

// Resize -------------------------------------------------------------------------------------------------

/// Where an output lies in the input.
template <class Real>
Real source_position(op::Coordinates coordinates, const op::ResizeAxis& axis, Real input_size, Real output) {
  const auto size = static_cast<Real>(axis.size.value());
  const Real scale = axis.scale != 0 ? static_cast<Real>(axis.scale) : size / input_size;
  const Real half = 0.5;
  switch (coordinates) {
    case op::Coordinates::half_pixel:
      return (output + half) / scale - half;
    case op::Coordinates::half_pixel_symmetric:
      return input_size / 2 * (1 - size / (scale * input_size)) + (output + half) / scale - half;
    case op::Coordinates::pytorch_half_pixel:
      return size > 1 ? (output + half) / scale - half : 0;
    case op::Coordinates::tf_half_pixel_for_nearest:
      return axis.scale != 0 ? (output + half) / scale : (output + half) * (input_size / size);
    case op::Coordinates::align_corners:
      return size > 1 ? output * (input_size - 1) / (size - 1) : 0;
    case op::Coordinates::asymmetric:
      return output / scale;
    default:
      const auto span = static_cast<Real>(axis.crop_end - axis.crop_begin) * (input_size - 1);
      return static_cast<Real>(axis.crop_begin) * (input_size - 1) +
             (size > 1 ? output * span / (size - 1) : span / 2);
  }
}

std::int64_t nearest_position(op::Rounding rounding, double x) {
  switch (rounding) {
    case op::Rounding::floor:
      return floor_position(x);
    case op::Rounding::ceil:
      return -floor_position(-x);
    case op::Rounding::half_down:
      return -floor_position(0.5 - x);
    default:
      return floor_position(x + 0.5);
  }
}

bool leaves_unchanged(const op::Resize& resize, int axis, std::int64_t input_size) {
  const op::ResizeAxis& own = resize.axes[axis];
  const bool crops =
      resize.coordinates == op::Coordinates::crop && (own.crop_begin != 0 || own.crop_end != 1);
  return own.size == input_size && (own.scale == 0 || own.scale == 1) && !crops;
}

/// Appends the taps of the output that lies at `x`. `shrink` below 1 widens the filter.
void append_taps(Resampling& result, const op::Resize& resize, double x, double shrink,
                 std::int64_t input_size) {
  const std::int64_t first = floor_position(x) + 1 - result.taps / 2;
  std::vector<double> weights;
  double sum = 0;
  for (std::int64_t position = first; position < first + result.taps; ++position) {
    const std::int64_t inside = folded_position(op::PadMode::edge, position, input_size);
    const double distance = (static_cast<double>(position) - x) * shrink;
    const bool excluded = resize.exclude_outside && inside != position;
    weights.push_back(excluded ? 0 : weight_at(resize.interpolation, distance, resize.cubic_coefficient));
    sum += weights.back();
    result.positions.push_back(inside);
  }
  for (const double weight : weights) {
    result.weights.push_back(static_cast<float>(sum != 0 ? weight / sum : 0));
  }
}

/// `x` holds doubles.
Tensor resample_axis(const Tensor& x, int axis, const Resampling& resampled) {
  Shape shape = x.shape();
  shape[axis] = std::ssize(resampled.outside);
  Tensor result = Tensor::zeros(DType::f64, shape);
  const std::int64_t run = dense_strides(shape)[axis];
  const double* from = elements<double>(x);
  double* to = elements<double>(result);
  for (std::int64_t slice = 0; slice < result.size() / (shape[axis] * run); ++slice) {
    for (std::int64_t tap = 0; tap < std::ssize(resampled.positions); ++tap) {
      const double* source = from + (slice * x.shape()[axis] + resampled.positions[tap]) * run;
      double* target = to + (slice * shape[axis] + tap / resampled.taps) * run;
      for (std::int64_t i = 0; i < run; ++i) {
        target[i] += resampled.weights[tap] * source[i];
      }
    }
  }
  return result;
}

Tensor with_extrapolation(const Tensor& x, int axis, const std::vector<bool>& outside, float extrapolation) {
  Shape shape(x.rank(), 1);
  shape[axis] = x.shape()[axis];
  const Tensor fill = convert(Tensor::of<float>({}, {extrapolation}), x.dtype());
  const Type type = {x.dtype(), to_dims(x.shape())};
  return compute(op::Apply{Function::select}, {{Tensor::of(shape, outside), fill, x}, type});
}

// Sampling at points -------------------------------------------------------------------------------------

/// A position along an axis, or a pixel of a batch of images, with its share in a sample.
struct Share {
  std::int64_t position;
  double weight;
};

using Shares = std::vector<Share>;

/// Adds an inner axis of `size`.
Shares crossed(const Shares& outer, std::int64_t size, const Shares& inner) {
  Shares result;
  for (const Share& a : outer) {
    for (const Share& b : inner) {
      result.push_back({a.position * size + b.position, a.weight * b.weight});
    }
  }
  return result;
}

/// The shares of a sample at `x`, where `border` says what lies beyond the axis.
Shares shares_at(op::Interpolation interpolation, double x, std::int64_t size, op::PadMode border) {
  Shares shares;
  const auto add = [&](std::int64_t position, double weight) {
    if (border != op::PadMode::constant) {
      shares.push_back({folded_position(border, position, size), weight});
    } else if (position >= 0 && position < size) {
      shares.push_back({position, weight});
    }
  };
  if (interpolation == op::Interpolation::nearest) {
    add(floor_position(std::nearbyint(x)), 1);
    return shares;
  }
  const auto reach = static_cast<std::int64_t>(reach_of(interpolation));
  for (std::int64_t position = floor_position(x) + 1 - reach; position <= floor_position(x) + reach;
       ++position) {
    add(position, weight_at(interpolation, static_cast<double>(position) - x));
  }
  return shares;
}

/// Makes a result pixel by pixel from a batch of images.
class Sampler {
 public:
  explicit Sampler(const Call& call)
      : images_(convert(call[0], DType::f64)),
        result_(DType::f64, call.shape()),
        next_(elements<double>(result_)) {}

  /// Every pixel of the result.
  Odometer pixels() const { return Odometer({result_.shape().begin(), result_.shape().end() - 1}); }

  /// The next pixel is the sum or the maximum of the weighted pixels; with no shares, it is `otherwise`.
  void append(const Shares& shares, op::Reduction reduction = op::Reduction::sum, double otherwise = 0) {
    const std::int64_t channels = result_.shape().back();
    std::fill_n(next_, channels, otherwise);
    for (const Share& share : shares) {
      const double* pixel = elements<double>(images_) + share.position * channels;
      for (std::int64_t channel = 0; channel < channels; ++channel) {
        const double term = share.weight * pixel[channel];
        next_[channel] = &share == shares.data() ? term : accumulate(reduction, next_[channel], term);
      }
    }
    next_ += channels;
  }

  Tensor result(DType dtype) const { return rounded_to(result_, dtype); }

 private:
  Tensor images_;
  Tensor result_;
  double* next_;
};

Shares grid_shares(const op::GridSample& op, double coordinate, std::int64_t size) {
  const auto length = static_cast<double>(size);
  const double margin = op.align_corners ? 0 : 0.5;
  const double x = (coordinate + 1) / 2 * (length - 1 + 2 * margin) - margin;
  if (op.border == op::Border::clamp) {
    const bool beyond = x < -margin || x > length - 1 + margin;
    return shares_at(op.interpolation, beyond ? std::clamp(x, 0.0, length - 1) : x, size, op::PadMode::edge);
  }
  const op::PadMode mirror = op.align_corners ? op::PadMode::reflect : op::PadMode::symmetric;
  return shares_at(op.interpolation, x, size,
                   op.border == op::Border::zeros ? op::PadMode::constant : mirror);
}

/// The shares of all samples in one of `bins` that divide a box's side.
Shares bin_shares(const op::RoiAlign& op, double begin, double end, std::int64_t bin, std::int64_t bins,
                  std::int64_t size) {
  const BinSamples samples(op, begin, end, bin, bins);
  Shares shares;
  for (int sample = 0; sample < samples.count; ++sample) {
    const double x = samples.position(sample);
    const bool inside = BinSamples::is_inside(x, size);
    const double clamped = std::clamp(x, 0.0, static_cast<double>(size - 1));
    for (const Share& share : shares_at(op::Interpolation::linear, clamped, size, op::PadMode::edge)) {
      shares.push_back({share.position, inside ? share.weight / (op.maximum ? 1 : samples.count) : 0});
    }
  }
  return shares;
}

/// Nothing outside the image.
Shares crop_shares(op::Interpolation interpolation, float begin, float end, std::int64_t output,
                   std::int64_t outputs, std::int64_t size) {
  if (const std::optional<float> x = crop_position(begin, end, output, outputs, size)) {
    const bool nearest = interpolation == op::Interpolation::nearest;
    return shares_at(interpolation, nearest ? std::round(*x) : *x, size, op::PadMode::edge);
  }
  return {};
}

}  // namespace

BinSamples::BinSamples(const op::RoiAlign& align, double begin, double end, std::int64_t bin,
                       std::int64_t bins)
    : start(begin * align.scale - (align.half_pixel ? 0.5 : 0)), index(static_cast<double>(bin)) {
  const double side = (end - begin) * align.scale;
  bin_size = (align.half_pixel ? side : std::max(side, 1.0)) / static_cast<double>(bins);
  // In float, as the boxes were computed: a bin of two pixels must not get three samples.
  count = align.samples > 0 ? static_cast<double>(align.samples) : std::ceil(static_cast<float>(bin_size));
  require(count <= kMostBinSamples, "a bin of RoiAlign would take {} samples along a side", count);
}

bool Resampling::is_identity(std::int64_t input_size) const {
  std::int64_t expected = 0;
  const auto is_next = [&](std::int64_t position) { return position == expected++; };
  return taps == 1 && std::ssize(positions) == input_size && std::ranges::all_of(positions, is_next);
}

Resampling resampling(const op::Resize& resize, int axis, std::int64_t input_size) {
  const op::ResizeAxis& own = resize.axes[axis];
  const std::int64_t size = own.size.value();
  const auto length = static_cast<double>(input_size);
  const bool unchanged = leaves_unchanged(resize, axis, input_size);
  const bool nearest = resize.interpolation == op::Interpolation::nearest;
  const double scale = own.scale != 0 ? own.scale : static_cast<double>(size) / length;
  const double shrink = resize.antialias ? std::min(scale, 1.0) : 1.0;

  Resampling result;
  if (size > 0 && !unchanged && !nearest) {
    require(shrink * length >= 0.25, "a scale of {} leaves nothing of a size of {}", scale, input_size);
    result.taps = 2 * static_cast<std::int64_t>(std::ceil(reach_of(resize.interpolation) / shrink));
  }
  for (std::int64_t output = 0; output < size; ++output) {
    // Which neighbour is nearest can hang on the last bit, and other runtimes compute that in float.
    const double x = nearest ? source_position<float>(resize.coordinates, own, input_size, output)
                             : source_position<double>(resize.coordinates, own, input_size, output);
    result.outside.push_back(!unchanged && resize.coordinates == op::Coordinates::crop &&
                             (x < 0 || x > length - 1));
    if (unchanged || nearest) {
      const std::int64_t position = unchanged ? output : nearest_position(resize.rounding, x);
      result.positions.push_back(folded_position(op::PadMode::edge, position, input_size));
      result.weights.push_back(1);
    } else {
      append_taps(result, resize, x, shrink, input_size);
    }
  }
  return result;
}

Tensor compute(const op::Resize& op, const Call& call) {
  const bool nearest = op.interpolation == op::Interpolation::nearest;
  Tensor x = nearest ? call[0] : convert(call[0], DType::f64);
  std::vector<std::vector<bool>> outside(x.rank());
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!leaves_unchanged(op, axis, x.shape()[axis])) {
      Resampling resampled = resampling(op, axis, x.shape()[axis]);
      x = nearest ? take(x, axis, resampled.positions) : resample_axis(x, axis, resampled);
      outside[axis] = std::move(resampled.outside);
    }
  }
  x = nearest ? x : rounded_to(x, call.dtype());
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (std::ranges::count(outside[axis], true) > 0) {
      x = with_extrapolation(x, axis, outside[axis], op.extrapolation);
    }
  }
  return x;
}

Tensor compute(const op::GridSample& op, const Call& call) {
  const Shape& shape = call[0].shape();
  const Tensor grid = convert(call[1], DType::f64);
  const std::int64_t axes = grid.shape().back();
  const double* point = elements<double>(grid);
  Sampler sampler(call);
  for (Odometer at = sampler.pixels(); !at.done(); at.next(), point += axes) {
    Shares shares = {{at[0], 1}};
    for (std::int64_t axis = 1; axis <= axes; ++axis) {
      shares = crossed(shares, shape[axis], grid_shares(op, point[axes - axis], shape[axis]));
    }
    sampler.append(shares);
  }
  return sampler.result(call.dtype());
}

Tensor compute(const op::RoiAlign& op, const Call& call) {
  const Shape& shape = call[0].shape();
  const std::vector<double> boxes = to_vector<double>(call[1]);
  const std::vector<std::int64_t> images = to_vector<std::int64_t>(call[2]);
  Sampler sampler(call);
  for (Odometer at = sampler.pixels(); !at.done(); at.next()) {
    const double* box = &boxes[at[0] * 4];
    Shares shares = {{checked_index(images[at[0]], shape[0]), 1}};
    shares = crossed(shares, shape[1], bin_shares(op, box[1], box[3], at[1], op.height, shape[1]));
    shares = crossed(shares, shape[2], bin_shares(op, box[0], box[2], at[2], op.width, shape[2]));
    sampler.append(shares, op.maximum ? op::Reduction::maximum : op::Reduction::sum);
  }
  return sampler.result(call.dtype());
}

Tensor compute(const op::CropAndResize& op, const Call& call) {
  const Shape& shape = call[0].shape();
  const std::vector<float> boxes = to_vector<float>(call[1]);
  const std::vector<std::int64_t> images = to_vector<std::int64_t>(call[2]);
  Sampler sampler(call);
  for (Odometer at = sampler.pixels(); !at.done(); at.next()) {
    const float* box = &boxes[at[0] * 4];
    Shares shares = {{checked_index(images[at[0]], shape[0]), 1}};
    shares =
        crossed(shares, shape[1], crop_shares(op.interpolation, box[0], box[2], at[1], op.height, shape[1]));
    shares =
        crossed(shares, shape[2], crop_shares(op.interpolation, box[1], box[3], at[2], op.width, shape[2]));
    sampler.append(shares, op::Reduction::sum, op.extrapolation);
  }
  return sampler.result(call.dtype());
}

}  // namespace strop::reference
