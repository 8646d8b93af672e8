#include "cpu/kernels/resize.h"

#include "cpu/kernels/simd.h"

namespace strop::cpu::HWY_NAMESPACE {
namespace {

/// For so many taps that they stay in registers.
template <int kTaps>
HWY_FLATTEN void blend_few_pixels(const PixelBlend blend, const float* x, float* y) {
  for (std::int64_t pixel = 0; pixel < blend.pixels; ++pixel) {
    const float* sources[kTaps];
    Vector weights[kTaps];
    unroll<kTaps>([&](auto tap) {
      sources[tap] = x + pixel * blend.x_stride + blend.offsets[pixel * blend.tap_stride + tap];
      weights[tap] = splat(blend.weights[pixel * blend.tap_stride + tap]);
    });
    for_each_vector(blend.channels, [&](std::int64_t at, auto lanes) {
      Vector sum = lanes.load(sources[0] + at) * weights[0];
      unroll<kTaps - 1>(
          [&](auto tap) { sum = hn::MulAdd(lanes.load(sources[tap + 1] + at), weights[tap + 1], sum); });
      lanes.store(sum, y + pixel * blend.y_stride + at);
    });
  }
}

HWY_FLATTEN void blend_many_pixels(const PixelBlend blend, const float* x, float* y) {
  for (std::int64_t pixel = 0; pixel < blend.pixels; ++pixel) {
    const std::int64_t first = pixel * blend.tap_stride;
    for_each_vector(blend.channels, [&](std::int64_t at, auto lanes) {
      Vector sum = zero();
      for (std::int64_t i = first; i < first + blend.taps; ++i) {
        sum = hn::MulAdd(lanes.load(x + pixel * blend.x_stride + blend.offsets[i] + at),
                         splat(blend.weights[i]), sum);
      }
      lanes.store(sum, y + pixel * blend.y_stride + at);
    });
  }
}

void blend_pixels(const PixelBlend& blend, const float* x, float* y) {
  switch (blend.taps) {
    case 1:
      return blend_few_pixels<1>(blend, x, y);
    case 2:
      return blend_few_pixels<2>(blend, x, y);
    case 4:
      return blend_few_pixels<4>(blend, x, y);
    default:
      return blend_many_pixels(blend, x, y);
  }
}

HWY_FLATTEN void blend_lanes(const LaneBlend& given, const float* x, float* y) {
  const LaneBlend blend = given;
  std::int64_t entry = 0;
  const auto next_tap = [&] {
    const float* start = x + blend.starts[entry];
    const auto offsets = hn::LoadU(kInts, blend.offsets + entry++ * kLanes);
    return blend.nearby ? hn::TableLookupLanes(AllLanes::load(start), hn::IndicesFromVec(kFloats, offsets))
                        : hn::GatherIndex(kFloats, start, offsets);
  };
  for_each_vector(blend.count, [&](std::int64_t at, auto lanes) {
    Vector sum = splat(-0.0F);  // which adds nothing, even to itself
    for (std::int64_t tap = 0; tap < blend.taps; ++tap) {
      const Vector weights = AllLanes::load(blend.weights + entry * kLanes);
      sum = hn::MulAdd(next_tap(), weights, sum);
    }
    lanes.store(sum, y + at);
  });
}

constexpr ResizeKernels kResizeKernels = {blend_pixels, blend_lanes};

}  // namespace
}  // namespace strop::cpu::HWY_NAMESPACE

namespace strop::cpu {

template <Isa>
const ResizeKernels& ResizeKernels::table() {
  return HWY_NAMESPACE::kResizeKernels;
}
template const ResizeKernels& ResizeKernels::table<HWY_NAMESPACE::kIsa>();

}  // namespace strop::cpu
