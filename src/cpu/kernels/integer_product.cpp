#include "cpu/kernels/integer_product.h"

#include "cpu/kernels/requantizer.h"
#include "cpu/kernels/tile.h"

namespace strop::cpu::HWY_NAMESPACE {
namespace {

/// One quad of each of the first columns, as the matrix stores them.
HWY_INLINE Ints gather_quads(const ByteMatrix& matrix, std::int64_t row, std::int64_t column,
                             std::int64_t lanes) {
  const std::uint8_t* from = matrix.data + row * matrix.row_stride + column * matrix.column_stride;
  const bool is_whole = row + kQuad <= matrix.rows;
  if (is_whole && matrix.column_stride == 1) {
    Ints quads = hn::Zero(kInts);
    unroll<kQuad>([&](auto k) {
      quads = quads | hn::ShiftLeft<8 * k()>(ByteLanes(lanes).load(from + k * matrix.row_stride));
    });
    return quads;
  }
  std::uint8_t quads[kLanes][kQuad] = {};
  for (std::int64_t lane = 0; lane < lanes; ++lane, from += matrix.column_stride) {
    if (is_whole) {
      hwy::CopyBytes<kQuad>(from, quads[lane]);
      continue;
    }
    const std::uint8_t zero_point = matrix.zero_points[(column + lane) * matrix.zero_point_stride];
    for (std::int64_t k = 0; k < kQuad; ++k) {
      quads[lane][k] = row + k < matrix.rows ? from[k * matrix.row_stride] : zero_point;
    }
  }
  return load_ints(quads);
}

HWY_FLATTEN void pack(const ByteMatrix& matrix, std::int64_t quads, float* panel) {
  const std::int64_t width = (matrix.columns + kLanes - 1) / kLanes * kLanes;
  const std::uint8_t flip = matrix.is_signed ? 0 : 0x80;  // takes 128 from a uint8
  const auto store = [&](Ints v, std::int64_t row, std::int64_t column) {
    AllLanes::store(hn::BitCast(kFloats, v), panel + row * width + column);
  };
  const WidenedDots::Factor ones = WidenedDots::codes(hn::Set(kInts, 0x01010101));
  for (std::int64_t column = 0; column < width; column += kLanes) {
    const std::int64_t lanes = lesser(matrix.columns - column, kLanes);
    std::int32_t zero_points[kLanes] = {};
    for (std::int64_t lane = 0; lane < lanes; ++lane) {
      zero_points[lane] =
          (matrix.zero_points[(column + lane) * matrix.zero_point_stride] ^ flip ^ 0x80) - 0x80;
    }
    Ints sums = load_ints(zero_points) * hn::Set(kInts, static_cast<std::int32_t>(-quads * kQuad));
    for (std::int64_t quad = 0; quad < quads; ++quad) {
      const Ints weights = gather_quads(matrix, quad * kQuad, column, lanes) ^
                           hn::Set(kInts, static_cast<std::int32_t>(0x01010101U * flip));
      sums = WidenedDots::add(sums, ones, WidenedDots::weights(weights));
      store(weights, kPanelHeaderRows + quad, column);
    }
    store(sums, 0, column);
    store(load_ints(zero_points), 1, column);
  }
}

/// The sum of (a - za)(b - zb) is that of a b, less za times that of b - zb, less zb times that of a.
template <class Dot>
struct IntegerMethod {
  using Arguments = IntegerProduct;

  static constexpr int most_rows(int vectors) {
    if (!Dot::kIsNative) {
      return 4;  // each factor takes two registers
    }
    return vectors == kPanelVectors ? 6 : 8;
  }

  /// A narrow panel is small, and its tiles have no load to spare.
  static constexpr int prefetches_per_step(int vectors) {
    return vectors * kLanes / 32 + (vectors == kPanelVectors && kLanes < 16);
  }

  static HWY_INLINE std::int64_t prefetches(const IntegerProduct& product, int vectors) {
    return HWY_MAX(product.quads * prefetches_per_step(vectors), 1);
  }

  template <int kRows, int kVectors>
  static HWY_INLINE void compute(const IntegerProduct& product, std::int64_t first_row,
                                 Prefetcher& prefetcher) {
    constexpr int kWidth = kVectors * kLanes;
    Ints sums[kRows][kVectors];
    start<kRows, kVectors>(product, first_row, sums);
    const std::uint8_t* a[kRows];
    unroll<kRows>([&](auto row) { a[row] = row_of_a(product, first_row + row); });
    const float* b = product.b + kPanelHeaderRows * kWidth;
    for_each_step<kQuad>(product, [&](std::int64_t k) {
      typename Dot::Factor weights[kVectors];
      unroll<kVectors>([&](auto v) { weights[v] = Dot::weights(load_ints(b + v * kLanes)); });
      prefetcher.advance<prefetches_per_step(kVectors)>();
      unroll<kRows>([&](auto row) {
        const typename Dot::Factor codes = Dot::codes(splat_quad(a[row] + k));
        unroll<kVectors>([&](auto v) { sums[row][v] = Dot::add(sums[row][v], codes, weights[v]); });
      });
      b += kWidth;
    });
    unroll<kRows>([&](auto row) { unroll<kVectors>([&](auto v) { sums[row][v] = fenced(sums[row][v]); }); });
    store<kRows, kVectors>(product, first_row, sums);
  }

  template <int kRows, int kVectors>
  static HWY_INLINE void start(const IntegerProduct& product, std::int64_t first_row,
                               Ints (&sums)[kRows][kVectors]) {
    const Ints factor = hn::Set(kInts, Dot::kCodeOffset - product.zero_point);
    unroll<kVectors>([&](auto v) {
      const Ints initial = load_ints(product.b + v * kLanes) * factor;
      unroll<kRows>([&](auto row) { sums[row][v] = initial; });
    });
    if (product.row_sums != nullptr) {
      unroll<kVectors>([&](auto v) {
        const Ints zero_points = load_ints(product.b + (kVectors + v) * kLanes);
        unroll<kRows>([&](auto row) {
          sums[row][v] = sums[row][v] - zero_points * hn::Set(kInts, product.row_sums[first_row + row]);
        });
      });
    }
  }

  template <int kRows, int kVectors>
  static HWY_INLINE void store(const IntegerProduct& product, std::int64_t first_row,
                               const Ints (&sums)[kRows][kVectors]) {
    // GCC leaves this one out of line unless it is told, and the sums then live in memory.
    with_form(
        product.requantization->form, [&](auto form) __attribute__((always_inline)) {
          Requantizer<form(), kVectors>(*product.requantization, 0, product.columns).store(sums, first_row);
        });
  }
};

template <Form kForm, int kVectors>
HWY_NOINLINE HWY_FLATTEN void finish_rows(const IntegerProduct& product, const std::int32_t* sums) {
  const Requantizer<kForm, kVectors> requantizer(*product.requantization, 0, product.columns);
  for (std::int64_t row = 0; row < product.rows; ++row, sums += kVectors * kLanes) {
    Ints totals[1][kVectors];
    IntegerMethod<WidenedDots>::start(product, row, totals);
    unroll<kVectors>([&](auto v) { totals[0][v] = totals[0][v] + load_ints(sums + v * kLanes); });
    requantizer.store(totals, row);
  }
}

HWY_FLATTEN void finish(const IntegerProduct& product, const std::int32_t* sums) {
  unroll<kPanelVectors>([&](auto index) {
    if ((product.columns + kLanes - 1) / kLanes == index + 1) {
      with_form(product.requantization->form,
                [&](auto form) { finish_rows<form(), decltype(index)::value + 1>(product, sums); });
    }
  });
}

HWY_FLATTEN float split(const float* x, std::int64_t count, std::uint8_t* digits, std::int64_t stride) {
  constexpr int kFractionBits = 23;
  constexpr int kInfiniteExponent = 255;
  constexpr int kLeastExponent = 32;
  Ints largest = hn::Zero(kInts);  // Magnitudes are in the order of their bits, with NaN last.
  for_each_vector(count, [&](std::int64_t i, auto lanes) {
    largest = hn::Max(largest, hn::BitCast(kInts, hn::Abs(lanes.load(x + i))));
  });
  const int exponent = HWY_MAX(hn::GetLane(hn::MaxOfLanes(kInts, largest)) >> kFractionBits, kLeastExponent);
  const auto power_with = [](int biased) {
    return hn::BitCast(kFloats, hn::Set(kInts, biased << kFractionBits));
  };
  // The largest magnitude becomes less than 2^22, to which rounding adds as much again.
  const int step = exponent + 1 - 22;
  const Ints offset = hn::Set(kInts, 0x010101 * kDigitZeroPoint - (1 << 22));
  for_each_vector(count, [&](std::int64_t i, auto lanes) {
    const Ints number = rounded_low_bits(lanes.load(x + i) * power_with(254 - step)) + offset;
    unroll<kDigits>([&](auto digit) {
      ByteLanes(lesser(count - i, kLanes))
          .store(hn::ShiftRight<8 * digit()>(number), digits + digit * stride + i);
    });
  });
  return exponent == kInfiniteExponent ? __builtin_nanf("") : hn::GetLane(power_with(step));
}

HWY_FLATTEN void join(const std::int32_t* sums, std::int64_t stride, std::int64_t columns, float power,
                      const Requantization& requantization) {
  for (std::int64_t column = 0; column < columns; column += kLanes) {
    Vector total = zero();
    for (std::int64_t digit = kDigits - 1; digit >= 0; --digit) {
      total =
          hn::MulAdd(total, splat(256), hn::ConvertTo(kFloats, load_ints(sums + digit * stride + column)));
    }
    const Vector row[1][1] = {{total * splat(power)}};
    Requantizer<Form::floats, 1>(requantization, column, lesser(columns - column, kLanes)).store(row, 0);
  }
}

constexpr IntegerProductKernels kIntegerProductKernels = {
    pack,
    {compute_product<IntegerMethod<BestDots>>, compute_product<IntegerMethod<WidenedDots>>},
    finish,
    split,
    join};

}  // namespace
}  // namespace strop::cpu::HWY_NAMESPACE

namespace strop::cpu {

template <Isa>
const IntegerProductKernels& IntegerProductKernels::table() {
  return HWY_NAMESPACE::kIntegerProductKernels;
}
template const IntegerProductKernels& IntegerProductKernels::table<HWY_NAMESPACE::kIsa>();

}  // namespace strop::cpu
