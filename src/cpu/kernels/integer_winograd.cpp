#include "cpu/kernels/integer_winograd.h"

#include "cpu/kernels/bytes.h"

namespace strop::cpu::HWY_NAMESPACE {
namespace {

using Family = IntegerWinogradKernels;

constexpr int kTile = Family::kTile;
constexpr int kWindow = Family::kWindow;

/// For weights: 24 times the usual transform. The last point gets only half of that, so that it fits 16 bits,
/// and the outputs' transform doubles it.
HWY_INLINE void transform_line(const Shorts (&g)[3], Shorts (&u)[kWindow]) {
  const auto times = [](std::int16_t factor, Shorts x) { return hn::Set(kShorts, factor) * x; };
  u[0] = times(6, g[0]);
  u[1] = times(-4, g[0] + g[1] + g[2]);
  u[2] = times(-4, g[0] - g[1] + g[2]);
  u[3] = g[0] + times(2, g[1]) + times(4, g[2]);
  u[4] = g[0] - times(2, g[1]) + times(4, g[2]);
  u[5] = times(12, g[2]);
}

/// For inputs.
HWY_INLINE void transform_line(const Shorts (&d)[kWindow], Shorts (&t)[kWindow]) {
  const Shorts even = d[4] - d[2];
  const Shorts odd = hn::ShiftLeft<1>(d[3] - d[1]);
  const Shorts wide_even = d[4] - hn::ShiftLeft<2>(d[2]);
  const Shorts wide_odd = d[3] - hn::ShiftLeft<2>(d[1]);
  t[0] = hn::ShiftLeft<2>(d[0] - d[2]) + even;
  t[1] = wide_even + wide_odd;
  t[2] = wide_even - wide_odd;
  t[3] = even + odd;
  t[4] = even - odd;
  t[5] = d[5] - d[3] - (odd + odd);
}

/// For outputs.
HWY_INLINE void transform_line(const Ints (&m)[kWindow], Ints (&y)[kTile]) {
  const Ints near_sum = m[1] + m[2];
  const Ints near_difference = m[1] - m[2];
  const Ints far_sum = m[3] + m[4];
  const Ints far_difference = m[3] - m[4];
  y[0] = m[0] + near_sum + far_sum;
  y[1] = near_difference + (far_difference + far_difference);
  y[2] = near_sum + hn::ShiftLeft<2>(far_sum);
  y[3] = near_difference + hn::ShiftLeft<3>(far_difference) + (m[5] + m[5]);
}

/// Transforms the lines of a square that `load(y, x)` gives and then its columns, for `store(y, x, value)`.
template <class V, int kCells, int kResults, class Load, class Store>
HWY_INLINE void transform_square(const Load& load, const Store& store) {
  V lines[kCells][kResults];
  V cells[kCells];
  unroll<kCells>([&](auto y) {
    unroll<kCells>([&](auto x) { cells[x] = load(y, x); });
    transform_line(cells, lines[y]);
  });
  unroll<kResults>([&](auto x) {
    V column[kResults];
    unroll<kCells>([&](auto y) { cells[y] = lines[y][x]; });
    transform_line(cells, column);
    unroll<kResults>([&](auto y) { store(y, x, column[y]); });
  });
}

HWY_FLATTEN void transform_weights(const std::int16_t* taps, std::int64_t width, std::int16_t* points,
                                   std::int64_t point_stride) {
  for (std::int64_t i = 0; i < 2 * width; i += 2 * kLanes) {
    transform_square<Shorts, 3, kWindow>(
        [&](int y, int x) { return hn::LoadU(kShorts, taps + (y * 3 + x) * 2 * width + i); },
        [&](int y, int x, Shorts point) {
          hn::StoreU(point, kShorts, points + (y * kWindow + x) * point_stride + i);
        });
  }
}

HWY_FLATTEN void transform_inputs(const Family::Inputs& inputs) {
  constexpr hn::Rebind<std::uint8_t, decltype(kShorts)> kCodes;
  // A constant added to the codes changes one point only: each line's second sums its cells -6 times.
  const Shorts offset = hn::Set(kShorts, -6 * -6 * Family::kCodeOffset);
  const std::int64_t line_stride = inputs.line_stride;
  const std::int64_t pixel_stride = inputs.pixel_stride;
  const std::int64_t point_stride = inputs.point_stride;
  for (std::int64_t tile = 0; tile < inputs.tiles; ++tile) {
    for (std::int64_t channel = 0; channel < inputs.channels; channel += 2 * kLanes) {
      const std::uint8_t* const from = inputs.codes + tile * kTile * pixel_stride + channel;
      std::int16_t* const to = inputs.points + tile * inputs.tile_stride + channel;
      transform_square<Shorts, kWindow, kWindow>(
          [&](int y, int x) {
            return hn::PromoteTo(kShorts, hn::LoadU(kCodes, from + y * line_stride + x * pixel_stride));
          },
          [&](int y, int x, Shorts point) {
            hn::StoreU(y == 1 && x == 1 ? point - offset : point, kShorts,
                       to + (y * kWindow + x) * point_stride);
          });
    }
  }
}

HWY_FLATTEN void transform_outputs(const Family::Outputs& outputs) {
  const Ints inverse_of_nine = hn::Set(kInts, 0x38E38E39);
  const std::int64_t width = outputs.width;
  const std::int64_t point_stride = outputs.point_stride;
  const std::int64_t line_stride = outputs.line_stride;
  const bool accumulate = outputs.accumulate;
  for (std::int64_t tile = 0; tile < outputs.tiles; ++tile) {
    for (std::int64_t column = 0; column < width; column += kLanes) {
      const std::int32_t* const from = outputs.points + tile * width + column;
      std::int32_t* const to = outputs.sums + tile * kTile * width + column;
      transform_square<Ints, kWindow, kTile>(
          [&](int y, int x) { return load_ints(from + (y * kWindow + x) * point_stride); },
          [&](int y, int x, Ints multiple) {
            std::int32_t* const place = to + y * line_stride + x * width;
            const Ints sum = hn::ShiftRight<6>(multiple * inverse_of_nine);
            hn::StoreU(accumulate ? sum + load_ints(place) : sum, kInts, place);
          });
    }
  }
}

constexpr Family kIntegerWinogradKernels = {transform_weights, transform_inputs, transform_outputs};

}  // namespace
}  // namespace strop::cpu::HWY_NAMESPACE

namespace strop::cpu {

template <Isa>
const IntegerWinogradKernels& IntegerWinogradKernels::table() {
  return HWY_NAMESPACE::kIntegerWinogradKernels;
}
template const IntegerWinogradKernels& IntegerWinogradKernels::table<HWY_NAMESPACE::kIsa>();

}  // namespace strop::cpu
