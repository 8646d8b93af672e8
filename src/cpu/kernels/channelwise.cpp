#include "cpu/kernels/channelwise.h"

#include "cpu/kernels/finisher.h"

namespace strop::cpu::HWY_NAMESPACE {
namespace {

/// The outputs computed at once. Seven divides the widths of most networks.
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

/// One vector of channels. Each pixel is loaded once and added to all the outputs that it feeds, which move
/// up a queue, a place with every step, until they are complete.
template <bool kMaximum, int kSize, int kStep, int kLines, class Lanes>
HWY_INLINE void slide_channels(const WindowLine& line, std::int64_t channel, Lanes lanes) {
  constexpr int kSources = (kLines - 1) * kStep + kSize;
  constexpr int kPending = (kSize + kStep - 1) / kStep;
  Vector weights[kSize * kSize];
  unroll<kSize * kSize>([&](auto tap) {
    weights[tap] =
        kMaximum ? zero() : lanes.load(line.sources[0].weights + tap * line.weight_stride + channel);
  });
  const float* sources[kSources];
  unroll<kSources>([&](auto index) { sources[index] = line.sources[index].pixels + channel; });
  Vector sums[kLines][kPending];
  unroll<kLines * kPending>(
      [&](auto index) { sums[index / kPending][index % kPending] = Pooling<kMaximum>::initial(); });
  const Finisher finisher(line.finish, channel, lanes);

  const auto add_column = [&](auto phase, std::int64_t offset) {
    unroll<kSources>([&](auto source) {
      const Vector pixel = lanes.load(sources[source] + offset);
      unroll<kLines * kPending>([&](auto index) {
        constexpr int kTapRow = decltype(source)::value - index / kPending * kStep;
        constexpr int kTapColumn = index % kPending * kStep + decltype(phase)::value;
        if constexpr (kTapRow >= 0 && kTapRow < kSize && kTapColumn < kSize) {
          Vector& sum = sums[index / kPending][index % kPending];
          sum =
              kMaximum ? maximum(pixel, sum) : hn::MulAdd(pixel, weights[kTapRow * kSize + kTapColumn], sum);
        }
      });
    });
  };
  std::int64_t column = line.first_pixel;
  const auto width = static_cast<std::uint64_t>(
      HWY_MAX(HWY_MIN(line.source_width, column + (line.count - 1) * kStep + kSize), 0));
  for (std::int64_t x = 1 - kPending; x < line.count; ++x) {
    unroll<kStep>([&](auto phase) {
      if (static_cast<std::uint64_t>(column) < width) {
        add_column(phase, column * line.source_pitch);
      }
      ++column;
    });
    unroll<kLines>([&](auto y) {
      if (x >= 0) {
        finisher.store(sums[y][kPending - 1], y * line.count + x, line.result, line.result_pitch);
      }
      // Without the cast, which does nothing, GCC keeps the whole queue in memory.
      unroll<kPending - 1>([&](auto place) {
        sums[y][kPending - 1 - place] = hn::BitCast(kFloats, sums[y][kPending - 2 - place]);
      });
      sums[y][0] = Pooling<kMaximum>::initial();
    });
  }
}

template <bool kMaximum, int kSize, int kStep, int kLines>
HWY_FLATTEN void slide(const WindowLine& shared_line) {
  const WindowLine line = shared_line;  // a copy that stores cannot alias
  for_each_vector(line.channels, [&](std::int64_t channel, auto lanes) {
    slide_channels<kMaximum, kSize, kStep, kLines>(line, channel, lanes);
  });
}

template <int kSize, int kStep, int kLines = 1, bool kMaximum = false>
constexpr SlidingKernel sliding() {
  return {kMaximum, kSize, kStep, kLines, slide<kMaximum, kSize, kStep, kLines>};
}

constexpr SlidingKernel kSlidingKernels[] = {
    sliding<2, 2>(),          sliding<3, 1, kRegisters / 8>(),
    sliding<3, 1, 2>(),       sliding<3, 1>(),
    sliding<3, 2, 2>(),       sliding<3, 2>(),
    sliding<5, 1, 2>(),       sliding<5, 1>(),
    sliding<5, 2>(),          sliding<7, 1, 2>(),
    sliding<7, 1>(),          sliding<2, 2, 1, true>(),
    sliding<3, 1, 1, true>(), sliding<3, 2, 1, true>(),
    sliding<5, 1, 1, true>(),
};

constexpr ChannelwiseKernels kChannelwiseKernels = {compute_line<AnyConvolution>, compute_line<Pooling<true>>,
                                                    compute_line<Pooling<false>>, kSlidingKernels,
                                                    std::size(kSlidingKernels)};

}  // namespace
}  // namespace strop::cpu::HWY_NAMESPACE

namespace strop::cpu {

template <Isa>
const ChannelwiseKernels& ChannelwiseKernels::table() {
  return HWY_NAMESPACE::kChannelwiseKernels;
}
template const ChannelwiseKernels& ChannelwiseKernels::table<HWY_NAMESPACE::kIsa>();

}  // namespace strop::cpu
