#include "cpu/kernels/integer_lines.h"

#include "cpu/kernels/requantizer.h"

namespace strop::cpu::HWY_NAMESPACE {
namespace {

/// Calls `body(tag)` with the widest vector of bytes that fits in `count`, unless that is zero.
template <class Body>
HWY_INLINE void with_widest_fit(std::int64_t count, const Body& body) {
  if (count >= HWY_MAX_BYTES) {
    body(kPacked);
  } else if (HWY_MAX_BYTES > 32 && count >= 32) {
    body(hn::CappedTag<std::uint8_t, 32>());
  } else if (count >= 16) {
    body(hn::FixedTag<std::uint8_t, 16>());
  } else if (count > 0) {
    body(hn::FixedTag<std::uint8_t, 1>());
  }
}

/// Calls `body(offset)` for such vectors that cover `count` bytes. The last may overlap the one before.
template <class Tag, class Body>
HWY_INLINE void cover_bytes(Tag /*tag*/, std::int64_t count, const Body& body) {
  constexpr auto kWidth = static_cast<std::int64_t>(hn::MaxLanes(Tag()));
  for (std::int64_t offset = 0; offset < count - kWidth; offset += kWidth) {
    body(offset);
  }
  body(count - kWidth);
}

HWY_FLATTEN void interleave(const std::uint8_t* const* lines, std::int64_t count, std::uint32_t* quads) {
  const std::uint8_t* const from[] = {lines[0], lines[1], lines[2], lines[3]};
  with_widest_fit(count, [&](auto tag) {
    cover_bytes(tag, count, [&](std::int64_t i) {
      hn::StoreInterleaved4(hn::LoadU(tag, from[0] + i), hn::LoadU(tag, from[1] + i),
                            hn::LoadU(tag, from[2] + i), hn::LoadU(tag, from[3] + i), tag,
                            reinterpret_cast<std::uint8_t*>(quads + i));
    });
  });
}

/// The sums of one vector of channels, for a run of outputs, with any taps.
template <class Dot>
class AnyTaps {
 public:
  HWY_INLINE AnyTaps(const QuadLine& line, const float* weights)
      : weights_(weights), offsets_(line.tap_offsets), taps_(line.taps), step_(line.step) {}

  template <int kRun>
  HWY_INLINE void add(const std::uint32_t* first, Ints (&sums)[kRun][1]) const {
    std::int64_t tap = 0;
    do {
      const typename Dot::Factor weight = Dot::weights(load_ints(weights_ + tap * kLanes));
      const std::uint32_t* quads = first + offsets_[tap];
      unroll<kRun>([&](auto x) {
        sums[x][0] = Dot::add(sums[x][0], Dot::codes(load_ints(quads + x * step_)), weight);
      });
    } while (++tap != taps_);
  }

 private:
  const float* weights_;
  const std::int64_t* offsets_;
  std::int64_t taps_;
  std::int64_t step_;
};

/// The same for a line that slides: the weights stay in registers, and each pixel is loaded once.
template <class Dot, int kStep>
class SlidingTaps {
 public:
  HWY_INLINE SlidingTaps(const QuadLine& line, const float* weights) : pitch_(line.channels) {
    unroll<kTaps>([&](auto tap) { weights_[tap] = Dot::weights(load_ints(weights + tap * kLanes)); });
  }

  template <int kRun>
  HWY_INLINE void add(const std::uint32_t* first, Ints (&sums)[kRun][1]) const {
    unroll<(kRun - 1) * kStep + kTaps>([&](auto pixel) {
      const typename Dot::Factor codes = Dot::codes(load_ints(first + pixel * pitch_));
      unroll<kRun>([&](auto x) {
        constexpr int kTap = decltype(pixel)::value - x() * kStep;
        if constexpr (kTap >= 0 && kTap < kTaps) {
          sums[x][0] = Dot::add(sums[x][0], codes, weights_[kTap]);
        }
      });
    });
  }

 private:
  static constexpr int kTaps = 3;

  std::int64_t pitch_;
  typename Dot::Factor weights_[kTaps];
};

/// Outputs are taken four at a time, since the bytes of so many fill a vector.
template <class Dot, class Taps, Form kForm>
HWY_NOINLINE HWY_FLATTEN void convolve_with(const QuadLine& line) {
  constexpr int kLongestRun = 4;
  const std::int64_t count = line.count;
  const std::int64_t step = line.step;
  const float* weights = line.weights;
  for (std::int64_t channel = 0; channel < line.channels;
       channel += kLanes, weights += (1 + line.taps) * kLanes) {
    const Ints initial = load_ints(weights) * hn::Set(kInts, Dot::kCodeOffset - line.zero_point);
    const Taps taps(line, weights + kLanes);
    const std::uint32_t* const quads = line.quads + channel;
    const Requantizer<kForm, 1> requantizer(*line.requantization, channel,
                                            lesser(line.channels - channel, kLanes));
    const auto compute = [&](auto run, std::int64_t first) {
      Ints sums[run()][1];
      unroll<run()>([&](auto x) { sums[x][0] = initial; });
      taps.add(quads + first * step, sums);
      unroll<run()>([&](auto x) { sums[x][0] = fenced(sums[x][0]); });
      requantizer.store(sums, first);
    };
    std::int64_t x = 0;
    for (; x + kLongestRun <= count; x += kLongestRun) {
      compute(std::integral_constant<int, kLongestRun>(), x);
    }
    unroll<kLongestRun - 1>([&](auto index) {
      if (count - x == index + 1) {
        compute(std::integral_constant<int, index() + 1>(), x);
      }
    });
  }
}

template <class Dot>
HWY_FLATTEN void convolve(const QuadLine& line) {
  with_form(line.requantization->form, [&](auto form) {
    if constexpr (form() == Form::bytes || form() == Form::floats) {
      if (line.slides) {
        return line.step == line.channels ? convolve_with<Dot, SlidingTaps<Dot, 1>, form()>(line)
                                          : convolve_with<Dot, SlidingTaps<Dot, 2>, form()>(line);
      }
    }
    convolve_with<Dot, AnyTaps<Dot>, form()>(line);
  });
}

template <class Tag>
HWY_NOINLINE HWY_FLATTEN void take_maxima_with(Tag tag, const ByteMaxima& shared_line) {
  const ByteMaxima line = shared_line;  // a copy that stores cannot alias
  for (std::int64_t x = 0; x < line.count; ++x) {
    std::int64_t pixel = line.first_pixel + x * line.step;
    const std::int64_t end = lesser(pixel + (line.taps - 1) * line.dilation + 1, line.source_width);
    if (pixel < 0) {
      pixel += (line.dilation - 1 - pixel) / line.dilation * line.dilation;
    }
    cover_bytes(tag, line.channels, [&](std::int64_t channel) {
      auto largest = hn::Zero(tag);
      for (std::int64_t source = 0; source < line.source_count; ++source) {
        for (std::int64_t at = pixel; at < end; at += line.dilation) {
          largest = hn::Max(largest, hn::LoadU(tag, line.sources[source] + at * line.source_pitch + channel));
        }
      }
      hn::StoreU(largest, tag, line.result + x * line.result_pitch + channel);
    });
  }
}

HWY_FLATTEN void take_maxima(const ByteMaxima& line) {
  with_widest_fit(line.channels, [&](auto tag) { take_maxima_with(tag, line); });
}

/// The entries of the codes among the 16 << kBits from `table` on. A shuffle takes the low four bits of a
/// code, and each further bit chooses between two halves.
template <int kBits, class Tag>
HWY_INLINE hn::Vec<Tag> entries_of(Tag tag, const std::uint8_t* table, hn::Vec<Tag> codes) {
  if constexpr (kBits == 0) {
    return hn::TableLookupBytes(hn::LoadDup128(tag, table), codes & hn::Set(tag, 15));
  } else {
    constexpr int kHalf = 8 << kBits;
    return hn::IfThenElse(hn::TestBit(codes, hn::Set(tag, kHalf)),
                          entries_of<kBits - 1>(tag, table + kHalf, codes),
                          entries_of<kBits - 1>(tag, table, codes));
  }
}

template <class Tag>
HWY_NOINLINE HWY_FLATTEN void look_up_with(Tag tag, const LookUp& block, std::int64_t rows,
                                           std::int64_t columns) {
  alignas(16) std::uint8_t table[256];  // a copy that stores cannot alias
  hwy::CopyBytes<sizeof table>(block.table, table);
  for (std::int64_t row = 0; row < rows; ++row) {
    const std::uint8_t* const from = block.codes + row * block.code_stride;
    std::uint8_t* const to = block.result + row * block.result_stride;
    cover_bytes(tag, columns, [&](std::int64_t i) {
      if constexpr (hn::MaxLanes(Tag()) == 1) {
        to[i] = table[from[i]];
      } else {
        hn::StoreU(entries_of<4>(tag, table, hn::LoadU(tag, from + i)), tag, to + i);
      }
    });
  }
}

HWY_FLATTEN void look_up(const LookUp& block) {
  const bool is_flat = block.code_stride == block.columns && block.result_stride == block.columns;
  const std::int64_t columns = is_flat ? block.rows * block.columns : block.columns;
  with_widest_fit(columns, [&](auto tag) { look_up_with(tag, block, is_flat ? 1 : block.rows, columns); });
}

/// Calls `body(bytes, floats, byte lanes, float lanes)` for each vector of the block.
template <class Body>
HWY_INLINE void for_each_vector_of(const ByteBlock block, const Body& body) {
  for (std::int64_t row = 0; row < block.rows; ++row) {
    for_each_vector(block.columns, [&](std::int64_t column, auto lanes) {
      body(block.bytes + row * block.byte_stride + column, block.floats + row * block.float_stride + column,
           ByteLanes(std::is_same_v<decltype(lanes), AllLanes> ? kLanes : block.columns - column), lanes);
    });
  }
}

HWY_FLATTEN void widen(const ByteBlock& block) {
  const Ints sign = hn::Set(kInts, block.is_signed ? 0x80 : 0);
  const Ints offset = hn::Set(kInts, block.offset) - sign;
  for_each_vector_of(block, [&](const std::uint8_t* from, float* to, ByteLanes bytes, auto floats) {
    floats.store(hn::ConvertTo(kFloats, (bytes.load(from) ^ sign) + offset), to);
  });
}

HWY_FLATTEN void narrow(const ByteBlock& block, const Narrowing& shared_narrowing) {
  const Narrowing how = shared_narrowing;  // a copy that stores cannot alias
  const auto truncates = hn::FirstN(kFloats, how.limits.rounds ? 0 : kLanes);
  for_each_vector_of(block, [&](std::uint8_t* to, const float* from, ByteLanes bytes, auto floats) {
    Vector x = hn::MulAdd(floats.load(from), splat(how.gain), splat(how.shift));
    x = clamp(x, splat(how.limits.low), splat(how.limits.high));
    bytes.store(rounded_low_bits(hn::IfThenElseZero(x == x, hn::IfThenElse(truncates, hn::Trunc(x), x))), to);
  });
}

constexpr IntegerLineKernels kIntegerLineKernels = {
    interleave, {convolve<BestDots>, convolve<WidenedDots>}, take_maxima, look_up, widen, narrow};

}  // namespace
}  // namespace strop::cpu::HWY_NAMESPACE

namespace strop::cpu {

template <Isa>
const IntegerLineKernels& IntegerLineKernels::table() {
  return HWY_NAMESPACE::kIntegerLineKernels;
}
template const IntegerLineKernels& IntegerLineKernels::table<HWY_NAMESPACE::kIsa>();

}  // namespace strop::cpu
