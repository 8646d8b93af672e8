#include "cpu/kernels/channelwise.h"

#include "cpu/kernels/finisher.h"

namespace strop::cpu::HWY_NAMESPACE {
namespace {

/// The outputs computed at once. Seven sums and seven weights fit sixteen registers.
constexpr int kRun = 7;

using Sums = Vector[kRun];

/// Reads the pixels of a source line from a run's first tap on. Only at an edge may some not exist.
template <bool kAtEdge, class Lanes>
struct LineReader {
  const float* start;
  std::int64_t pitch;
  std::int64_t first_pixel;
  std::int64_t width;
  Lanes lanes;

  template <class Use>
  HWY_INLINE void read(std::int64_t offset, const Use& use) const {
    if (!kAtEdge || static_cast<std::uint64_t>(first_pixel + offset) < static_cast<std::uint64_t>(width)) {
      use(lanes.load(start + offset * pitch));
    }
  }
};

struct Summing {
  static HWY_INLINE Vector initial() { return zero(); }
  static HWY_INLINE Vector result(Vector sum, const WindowLine& /*line*/, std::int64_t /*x*/) { return sum; }
};

/// With the taps and the step known, each pixel is loaded once for all the outputs that it feeds.
template <int kTaps, int kStep>
struct FixedConvolution : Summing {
  template <class Reader>
  static HWY_INLINE void add_line(const WindowLine& line, const Reader& reader, const float* weights,
                                  Sums& sums) {
    Vector taps[kTaps];
    unroll<kTaps>([&](auto tap) { taps[tap] = reader.lanes.load(weights + tap * line.weight_stride); });
    unroll<(kRun - 1) * kStep + kTaps>([&](auto offset) {
      reader.read(offset, [&](Vector pixel) {
        unroll<kRun>([&](auto x) {
          constexpr int kTap = decltype(offset)::value - x * kStep;
          if constexpr (kTap >= 0 && kTap < kTaps) {
            sums[x] = hn::MulAdd(pixel, taps[kTap], sums[x]);
          }
        });
      });
    });
  }
};

template <class Reader, class Combine>
HWY_INLINE void combine_tap(const WindowLine& line, const Reader& reader, std::int64_t tap, Sums& sums,
                            const Combine& combine) {
  unroll<kRun>([&](auto x) {
    reader.read(x * line.step + tap * line.dilation,
                [&](Vector pixel) { sums[x] = combine(sums[x], pixel); });
  });
}

struct AnyConvolution : Summing {
  template <class Reader>
  static HWY_INLINE void add_line(const WindowLine& line, const Reader& reader, const float* weights,
                                  Sums& sums) {
    for (std::int64_t tap = 0; tap < line.taps; ++tap) {
      const Vector weight = reader.lanes.load(weights + tap * line.weight_stride);
      combine_tap(line, reader, tap, sums,
                  [&](Vector sum, Vector pixel) { return hn::MulAdd(pixel, weight, sum); });
    }
  }
};

template <bool kMaximum>
struct Pooling {
  static HWY_INLINE Vector initial() {
    return kMaximum ? splat(-std::numeric_limits<float>::infinity()) : zero();
  }

  template <class Reader>
  static HWY_INLINE void add_line(const WindowLine& line, const Reader& reader, const float* /*weights*/,
                                  Sums& sums) {
    for (std::int64_t tap = 0; tap < line.taps; ++tap) {
      combine_tap(line, reader, tap, sums,
                  [](Vector sum, Vector pixel) { return kMaximum ? maximum(pixel, sum) : sum + pixel; });
    }
  }

  static HWY_INLINE Vector result(Vector sum, const WindowLine& line, std::int64_t x) {
    return kMaximum ? sum : sum * splat(line.scale * line.scales[x]);
  }
};

template <class Method, bool kAtEdge>
HWY_INLINE void compute_run(const WindowLine& line, std::int64_t first_output) {
  const std::int64_t first_pixel = line.first_pixel + first_output * line.step;
  for_each_vector(line.channels, [&](std::int64_t channel, auto lanes) {
    Sums sums;
    unroll<kRun>([&](auto x) { sums[x] = Method::initial(); });
    for (std::int64_t i = 0; i < line.source_count; ++i) {
      const WindowLine::Source source = line.sources[i];
      const LineReader<kAtEdge, decltype(lanes)> reader = {
          source.pixels + first_pixel * line.source_pitch + channel, line.source_pitch, first_pixel,
          line.source_width, lanes};
      Method::add_line(line, reader, source.weights + channel, sums);
    }
    const Finisher finisher(line.finish, channel, lanes);
    unroll<kRun>([&](auto index) {
      const std::int64_t x = first_output + index;
      if (!kAtEdge || x < line.count) {
        finisher.store(Method::result(sums[index], line, x), x * line.row_step, line.result,
                       line.result_pitch);
      }
    });
  });
}

template <class Method>
HWY_FLATTEN void compute_line(const WindowLine& shared_line) {
  const WindowLine line = shared_line;  // a copy that stores cannot alias
  const std::int64_t reach = (kRun - 1) * line.step + (line.taps - 1) * line.dilation;
  for (std::int64_t x = 0; x < line.count; x += kRun) {
    const std::int64_t first_pixel = line.first_pixel + x * line.step;
    if (x + kRun <= line.count && first_pixel >= 0 && first_pixel + reach < line.source_width) {
      compute_run<Method, false>(line, x);
    } else {
      compute_run<Method, true>(line, x);
    }
  }
}

LineKernel convolution_for(std::int64_t taps, std::int64_t step, std::int64_t dilation) {
  struct Fixed {
    std::int64_t taps;
    std::int64_t step;
    LineKernel kernel;
  };
  static constexpr Fixed kFixed[] = {
      {3, 1, compute_line<FixedConvolution<3, 1>>}, {3, 2, compute_line<FixedConvolution<3, 2>>},
      {5, 1, compute_line<FixedConvolution<5, 1>>}, {5, 2, compute_line<FixedConvolution<5, 2>>},
      {7, 1, compute_line<FixedConvolution<7, 1>>},
  };
  for (const Fixed& fixed : kFixed) {
    if (fixed.taps == taps && fixed.step == step && dilation == 1) {
      return fixed.kernel;
    }
  }
  return compute_line<AnyConvolution>;
}

constexpr ChannelwiseKernels kChannelwiseKernels = {convolution_for, compute_line<Pooling<true>>,
                                                    compute_line<Pooling<false>>};

}  // namespace
}  // namespace strop::cpu::HWY_NAMESPACE

namespace strop::cpu {

template <Isa>
const ChannelwiseKernels& ChannelwiseKernels::table() {
  return HWY_NAMESPACE::kChannelwiseKernels;
}
template const ChannelwiseKernels& ChannelwiseKernels::table<HWY_NAMESPACE::kIsa>();

}  // namespace strop::cpu
