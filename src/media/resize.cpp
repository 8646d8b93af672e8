// A separable resize whose filter widens as the picture shrinks. To give Pillow's bytes, the weights have 22
// bits, and each pass rounds to 8 bits.

#include "media/resize.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <numbers>
#include <vector>

#include "base/arithmetic.h"
#include "base/convert.h"

// Baseline x86-64 cannot multiply vectors of 32-bit integers.
#ifdef __x86_64__
#define STROP_ALSO_FOR_AVX2 __attribute__((target_clones("avx2", "default")))
#else
#define STROP_ALSO_FOR_AVX2
#endif

namespace strop {
namespace {

constexpr int kWeightBits = 22;
constexpr std::int32_t kUnitWeight = 1 << kWeightBits;

/// One pixel of the result, as a weighted sum of neighbours along an axis.
struct Taps {
  std::int64_t first = 0;
  std::vector<std::int32_t> weights;
};

/// Indices from `begin` up to `end`.
struct Interval {
  std::int64_t begin = 0;
  std::int64_t end = 0;

  std::int64_t size() const { return end - begin; }
};

double triangle(double x) {
  return std::max(1 - std::abs(x), 0.0);
}

double keys_cubic(double x) {
  constexpr double kSlope = -0.5;
  x = std::abs(x);
  if (x < 1) {
    return ((kSlope + 2) * x - (kSlope + 3)) * x * x + 1;
  }
  return x < 2 ? (((x - 5) * x + 8) * x - 4) * kSlope : 0;
}

double sinc(double x) {
  return x == 0 ? 1 : std::sin(x * std::numbers::pi) / (x * std::numbers::pi);
}

double lanczos3(double x) {
  return std::abs(x) < 3 ? sinc(x) * sinc(x / 3) : 0;
}

struct Curve {
  double (*at)(double distance);
  double radius;
};

/// In the order of the filters.
constexpr std::array<Curve, 3> kCurves = {{{triangle, 1}, {keys_cubic, 2}, {lanczos3, 3}}};

/// `step` is the distance between the result's pixels, in those of a source that has `size`.
Taps weighted_taps(const Curve& curve, std::int64_t size, double step, std::int64_t index) {
  const double centre = (static_cast<double>(index) + 0.5) * step;
  const double widening = std::max(step, 1.0);
  const double reach = curve.radius * widening;
  Taps taps = {.first = std::max<std::int64_t>(std::lround(centre - reach), 0)};
  const std::int64_t end = std::min<std::int64_t>(std::lround(centre + reach), size);

  std::vector<double> heights;
  double total = 0;
  for (std::int64_t at = taps.first; at < end; ++at) {
    total += heights.emplace_back(curve.at((static_cast<double>(at) - centre + 0.5) * (1 / widening)));
  }
  for (const double height : heights) {
    taps.weights.push_back(static_cast<std::int32_t>(std::lround(height / total * kUnitWeight)));
  }
  return taps;
}

/// The taps of the middle `kept` pixels when `size` pixels become `resized`.
std::vector<Taps> taps_along(std::int64_t size, std::int64_t resized, std::int64_t kept, Filter filter,
                             bool mirrored) {
  // An odd margin is halved to the even neighbour, as in torchvision.
  const std::int64_t margin = std::lrint(static_cast<double>(resized - kept) / 2);
  const double step = static_cast<double>(size) / static_cast<double>(resized);
  // Where a centre falls between two pixels, Pillow's choice depends on the rounding of this running sum.
  double centre = step / 2;
  for (std::int64_t index = 0; filter == Filter::nearest && index < margin; ++index) {
    centre += step;
  }

  std::vector<Taps> all;
  for (std::int64_t index = margin; index < margin + kept; ++index, centre += step) {
    Taps& taps = all.emplace_back();
    if (filter == Filter::nearest) {
      taps = {std::min(static_cast<std::int64_t>(centre), size - 1), {kUnitWeight}};
    } else if (filter == Filter::floor) {
      taps = {index * size / resized, {kUnitWeight}};
    } else {
      taps = weighted_taps(kCurves[static_cast<int>(filter)], size, step, index);
    }
    if (mirrored) {
      taps.first = size - taps.first - std::ssize(taps.weights);
      std::ranges::reverse(taps.weights);
    }
  }
  return all;
}

/// The pixels that the taps read. Afterwards the taps count from the first of those.
Interval rebase(std::vector<Taps>& all) {
  Interval read = {all.front().first, 0};
  for (const Taps& taps : all) {
    read = {std::min(read.begin, taps.first), std::max(read.end, taps.first + std::ssize(taps.weights))};
  }
  for (Taps& taps : all) {
    taps.first -= read.begin;
  }
  return read;
}

std::uint8_t to_level(std::int32_t sum) {
  return std::clamp((sum + kUnitWeight / 2) >> kWeightBits, 0, 0xFF);
}

/// A rectangle of a picture's pixels.
struct Region {
  const std::uint8_t* first = nullptr;
  Extent extent;
  std::int64_t channels = 0;
  std::int64_t row_stride = 0;

  const std::uint8_t* row(std::int64_t index) const { return first + index * row_stride; }
};

Region region_of(const Tensor& pixels, Interval rows, Interval columns) {
  const std::int64_t channels = pixels.shape()[2];
  const std::int64_t row_stride = pixels.shape()[1] * channels;
  return {&pixels.values<const std::uint8_t>()[rows.begin * row_stride + columns.begin * channels],
          {rows.size(), columns.size()},
          channels,
          row_stride};
}

Region region_of(const Tensor& pixels) {
  return region_of(pixels, {0, pixels.shape()[0]}, {0, pixels.shape()[1]});
}

STROP_ALSO_FOR_AVX2 void blend_rows(const Region& source, const Taps& taps, std::span<std::int32_t> sums,
                                    std::uint8_t* result) {
  std::ranges::fill(sums, 0);
  const std::uint8_t* row = source.row(taps.first);
  for (const std::int32_t weight : taps.weights) {
    for (std::size_t at = 0; at < sums.size(); ++at) {
      sums[at] += row[at] * weight;
    }
    row += source.row_stride;
  }
  std::ranges::transform(sums, result, to_level);
}

Tensor resize_height(const Region& source, std::span<const Taps> all) {
  Tensor result(DType::u8, {std::ssize(all), source.extent.width, source.channels});
  std::vector<std::int32_t> sums(source.extent.width * source.channels);
  for (std::size_t row = 0; row < all.size(); ++row) {
    blend_rows(source, all[row], sums, &result.values<std::uint8_t>()[row * sums.size()]);
  }
  return result;
}

using Sixteen = std::uint8_t __attribute__((vector_size(16)));

/// Four perfect shuffles of a square's rows turn it over.
void transpose_square(const std::uint8_t* from, std::int64_t from_stride, std::uint8_t* to,
                      std::int64_t to_stride) {
  std::array<Sixteen, 16> rows;
  for (int row = 0; row < 16; ++row) {
    std::memcpy(&rows[row], from + row * from_stride, sizeof(Sixteen));
  }
  for (int round = 0; round < 4; ++round) {
    std::array<Sixteen, 16> shuffled;
    for (int row = 0; row < 8; ++row) {
      const Sixteen a = rows[row];
      const Sixteen b = rows[row + 8];
      shuffled[2 * row] =
          __builtin_shufflevector(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
      shuffled[2 * row + 1] =
          __builtin_shufflevector(a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31);
    }
    rows = shuffled;
  }
  for (int row = 0; row < 16; ++row) {
    std::memcpy(to + row * to_stride, &rows[row], sizeof(Sixteen));
  }
}

/// `extent` is that of the matrix at `from`.
void transpose(const std::uint8_t* from, std::int64_t from_stride, Extent extent, std::uint8_t* to,
               std::int64_t to_stride) {
  if (extent.height < 16 || extent.width < 16) {
    copy_strided({extent.height, extent.width}, 1, reinterpret_cast<const std::byte*>(from), {from_stride, 1},
                 reinterpret_cast<std::byte*>(to), {1, to_stride});
    return;
  }
  // The last square along each axis overlaps the one before it.
  for (std::int64_t top = 0; top < extent.height; top += 16) {
    const std::int64_t row = std::min(top, extent.height - 16);
    for (std::int64_t left = 0; left < extent.width; left += 16) {
      const std::int64_t column = std::min(left, extent.width - 16);
      transpose_square(from + row * from_stride + column, from_stride, to + column * to_stride + row,
                       to_stride);
    }
  }
}

/// Rows are resized this many at a time, one in each lane of a few vectors.
constexpr std::int64_t kBandRows = 32;

/// `lanes` has the samples of a band of rows, with those of one column and channel side by side.
STROP_ALSO_FOR_AVX2 void blend_columns(const std::uint8_t* lanes, std::int64_t channels,
                                       std::span<const Taps> all, std::uint8_t* result) {
  for (const Taps& taps : all) {
    for (std::int64_t channel = 0; channel < channels; ++channel) {
      std::array<std::int32_t, kBandRows> sums = {};
      const std::uint8_t* column = lanes + (taps.first * channels + channel) * kBandRows;
      for (const std::int32_t weight : taps.weights) {
        for (std::int64_t lane = 0; lane < kBandRows; ++lane) {
          sums[lane] += column[lane] * weight;
        }
        column += channels * kBandRows;
      }
      result = std::ranges::transform(sums, result, to_level).out;
    }
  }
}

Tensor resize_width(const Region& source, std::span<const Taps> all) {
  const std::int64_t samples = source.extent.width * source.channels;
  const std::int64_t resized_samples = std::ssize(all) * source.channels;
  Tensor result(DType::u8, {source.extent.height, std::ssize(all), source.channels});
  std::vector<std::uint8_t> lanes(samples * kBandRows);
  std::vector<std::uint8_t> resized_lanes(resized_samples * kBandRows);
  for (std::int64_t top = 0; top < source.extent.height; top += kBandRows) {
    const std::int64_t rows = std::min(kBandRows, source.extent.height - top);
    transpose(source.row(top), source.row_stride, {rows, samples}, lanes.data(), kBandRows);
    blend_columns(lanes.data(), source.channels, all, resized_lanes.data());
    transpose(resized_lanes.data(), kBandRows, {resized_samples, rows},
              &result.values<std::uint8_t>()[top * resized_samples], resized_samples);
  }
  return result;
}

/// The order of the passes decides how the result is rounded. This is Pillow 13's.
bool height_goes_first(Extent from, Extent to) {
  const std::int64_t rows_lost = from.height - to.height;
  return rows_lost > 0 && rows_lost > 2 * (from.width - to.width);
}

Tensor transposed(const Tensor& pixels) {
  const Strides strides = dense_strides(pixels.shape());
  const Shape shape = {pixels.shape()[1], pixels.shape()[0], pixels.shape()[2]};
  Tensor result(DType::u8, shape);
  copy_strided(shape, 1, pixels.data(), {strides[1], strides[0], 1}, result.data(), dense_strides(shape));
  return result;
}

}  // namespace

Extent reach_of_resize(Extent picture, Extent resized, Extent kept) {
  const auto reach = [](std::int64_t size, std::int64_t resized_size, std::int64_t kept_size) {
    // The widest filter's radius on each side, and a step more since the kept part may be off centre.
    const std::int64_t steps = 2 * (static_cast<std::int64_t>(kCurves.back().radius) + 1);
    return std::min(ceil_div(kept_size * size, resized_size) + steps * ceil_div(size, resized_size), size);
  };
  return {reach(picture.height, resized.height, kept.height),
          reach(picture.width, resized.width, kept.width)};
}

Tensor resize(const Picture& picture, Extent resized, Extent kept, Filter filter) {
  const Orientation& turn = picture.orientation;
  const Extent extent = picture.extent();
  std::vector<Taps> across = taps_along(extent.width, resized.width, kept.width, filter, turn.right_to_left);
  std::vector<Taps> down = taps_along(extent.height, resized.height, kept.height, filter, turn.bottom_to_top);
  if (turn.transposed) {
    std::swap(across, down);
  }
  const Region source = region_of(picture.pixels, rebase(down), rebase(across));
  const Tensor result = height_goes_first(extent, resized) != turn.transposed
                            ? resize_width(region_of(resize_height(source, down)), across)
                            : resize_height(region_of(resize_width(source, across)), down);
  return turn.transposed ? transposed(result) : result;
}

}  // namespace strop
