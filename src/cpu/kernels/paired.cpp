// GCC would otherwise copy sums from register to register in the inner loop, which has no slots to spare.
#ifndef __clang__
#pragma GCC optimize("no-tree-coalesce-vars")
#endif

#include "cpu/kernels/paired.h"

#include "cpu/kernels/plain_method.h"
#include "cpu/kernels/triple.h"

namespace strop::cpu::HWY_NAMESPACE {
namespace {

constexpr std::int64_t kPerGroup = Triples::kPerGroup;
constexpr std::int64_t kGroupFloats = Triples::kGroupFloats;
constexpr int kVectorsPerThird = kPerGroup / kLanes;

/// The rows that are prepared side by side, so that their chains of dependent sums overlap.
constexpr int kRowsAtOnce = 4;

/// Beyond these, squares may have left the range of floats.
constexpr float kSmallestSum = 1e-28F;
constexpr float kLargestSum = 1e37F;

/// A row is lopsided if its sum of squares is that of fewer equal terms than this.
constexpr float kFewestWeightyTerms = 4;

/// Gathers some rows with their factors, notes those that are lopsided, and leaves the sum of squares of each
/// in place of its scale.
template <int kRows>
HWY_INLINE void gather_rows(const Product& source, std::int64_t first_row, const float* factors,
                            const PairedRows& rows) {
  const float* a[kRows];
  Vector squares[4] = {zero(), zero(), zero(), zero()};
  Vector magnitudes[4] = {zero(), zero(), zero(), zero()};
  unroll<kRows>([&](auto row) { a[row] = row_of_a(source, first_row + row); });
  float* to = rows.data + first_row * rows.stride;
  for (std::int64_t i = 0; i < source.segment_count; ++i) {
    const Segment segment = source.segments[i];
    for_each_vector(segment.length, [&](std::int64_t k, auto lanes) {
      const Vector factor = lanes.load(factors + k);
      unroll<kRows>([&](auto row) {
        const Vector terms = lanes.load(a[row] + segment.offset + k) * factor;
        squares[row] = hn::MulAdd(terms, terms, squares[row]);
        magnitudes[row] = magnitudes[row] + hn::Abs(terms);
        AllLanes::store(terms, to + row * rows.stride + k);  // zeros past the end, for which rows have room
      });
    });
    factors += segment.length;
    to += segment.length;
  }
  float sums_of_squares[4];
  float sums[4];
  sum_four(squares, sums_of_squares);
  sum_four(magnitudes, sums);
  unroll<kRows>([&](auto row) {
    rows.scales[first_row + row] = sums_of_squares[row];
    const bool is_even = kFewestWeightyTerms * sums_of_squares[row] <= sums[row] * sums[row] &&
                         sums_of_squares[row] < kLargestSum;
    if (!is_even) [[unlikely]] {
      rows.lopsided[++rows.lopsided[0]] = first_row + row;
    }
  });
}

/// The exponent of a power of two near a row's root mean square; the least there is, for a row of zeros.
HWY_INLINE int exponent_of_row(const float* row, std::int64_t depth, float sum_of_squares) {
  const auto exponent_of = [](float x) {
    return static_cast<int>(__builtin_bit_cast(std::uint32_t, x) >> 23 & 255) - 127;
  };
  if (sum_of_squares > kSmallestSum && sum_of_squares < kLargestSum) [[likely]] {
    return (exponent_of(sum_of_squares / static_cast<float>(depth)) + 1) >> 1;
  }

  Vector largest = zero();
  for_each_vector(
      depth, [&](std::int64_t k, auto lanes) { largest = hn::Max(largest, hn::Abs(lanes.load(row + k))); });
  return HWY_MIN(exponent_of(hn::GetLane(hn::MaxOfLanes(kFloats, largest))), 126);
}

/// 2^exponent, which is zero for the least exponent.
HWY_INLINE float power_of_two(int exponent) {
  return __builtin_bit_cast(float, static_cast<std::uint32_t>(exponent + 127) << 23);
}

/// Scales a gathered row, spreads its last group into thirds, and gives its cross term.
HWY_INLINE float arrange_row(float* row, std::int64_t depth, Vector scale) {
  Vector cross = zero();
  const auto store_group = [&](const auto& load) {
    Vector thirds[3][kVectorsPerThird];
    Tile<3, kVectorsPerThird>::for_each_sum(
        [&](auto third, auto v) { thirds[third][v] = load(third, v * kLanes) * scale; });
    Tile<3, kVectorsPerThird>::for_each_sum(
        [&](auto third, auto v) { AllLanes::store(thirds[third][v], row + third * kPerGroup + v * kLanes); });
    unroll<kVectorsPerThird>([&](auto v) { cross = hn::MulAdd(thirds[0][v], thirds[1][v], cross); });
  };
  for (; depth >= kGroupFloats; depth -= kGroupFloats, row += kGroupFloats) {
    store_group([&](int third, int lane) { return AllLanes::load(row + third * kPerGroup + lane); });
  }
  if (depth > 0) {
    const std::int64_t triples = (depth + 2) / 3;
    store_group([&](int third, int lane) {
      const std::int64_t count = HWY_MIN(triples, depth - third * triples) - lane;
      return FirstLanes(HWY_MAX(count, 0)).keep(AllLanes::load(row + third * triples + lane), zero());
    });
  }
  return sum_of_lanes(cross);
}

HWY_FLATTEN void prepare_rows(const Product& source, const float* factors, const PairedRows& shared_rows) {
  const PairedRows rows = shared_rows;  // a copy that stores cannot alias
  const std::int64_t depth = term_count(source);
  // Arranging lags behind gathering, so that it reads what has left the store queue and is still in cache.
  std::int64_t arranged = 0;
  rows.lopsided[0] = 0;
  const auto arrange_up_to = [&](std::int64_t end) {
    for (; arranged < end; ++arranged) {
      float* row = rows.data + arranged * rows.stride;
      const int exponent = exponent_of_row(row, depth, rows.scales[arranged]);
      rows.scales[arranged] = power_of_two(exponent);
      rows.cross_terms[arranged] = arrange_row(row, depth, splat(power_of_two(-exponent)));
    }
  };
  std::int64_t row = 0;
  for (; row + kRowsAtOnce <= source.rows; row += kRowsAtOnce) {
    gather_rows<kRowsAtOnce>(source, row, factors, rows);
    arrange_up_to(row);
  }
  for (; row < source.rows; ++row) {
    gather_rows<1>(source, row, factors, rows);
  }
  arrange_up_to(source.rows);
}

struct PairedMethod {
  using Arguments = PairedProduct;

  static constexpr int most_rows(int vectors) { return HWY_MIN(rows_beside_triple(vectors), 8); }

  static constexpr int prefetches_per_step(int vectors) { return (vectors * kLanes + 15) / 16; }

  static HWY_INLINE std::int64_t prefetches(const PairedProduct& product, int vectors) {
    return product.triples * prefetches_per_step(vectors);
  }

  template <int kRows, int kVectors>
  static HWY_INLINE void compute(const PairedProduct& product, std::int64_t first_row,
                                 Prefetcher& prefetcher) {
    Tile<kRows, kVectors> tile(product, first_row);
    tile.start([&](int row, int v) {
      return splat(-product.row_cross_terms[first_row + row]) -
             AllLanes::load(product.column_cross_terms + v * kLanes);
    });
    const float* a[kRows];
    unroll<kRows>([&](auto row) { a[row] = product.a + (first_row + row) * product.a_stride; });
    const float* b = product.b;
    std::int64_t group = 0;
    for (std::int64_t left = product.triples; left > 0; left -= kPerGroup, group += kGroupFloats) {
      std::int64_t k = group;
      const std::int64_t end = group + HWY_MIN(left, kPerGroup);
      do {
        add_triple<FloatArithmetic>(a, k, kPerGroup, b, tile);
        prefetcher.advance<prefetches_per_step(kVectors)>();
        b += 3 * kVectors * kLanes;
      } while (++k != end);
    }
    if (product.finish != nullptr) {
      tile.for_each_sum([&](auto row, auto v) {
        const Vector column_scale = AllLanes::load(product.column_scales + v * kLanes);
        tile.sums[row][v] = tile.sums[row][v] * column_scale * splat(product.row_scales[first_row + row]);
      });
    }
    tile.store();
  }
};

constexpr PairedKernels kPairedKernels = {PairedMethod::most_rows(kPanelVectors), prepare_rows,
                                          compute_product<PairedMethod>};

}  // namespace
}  // namespace strop::cpu::HWY_NAMESPACE

namespace strop::cpu {

template <Isa>
const PairedKernels& PairedKernels::table() {
  return HWY_NAMESPACE::kPairedKernels;
}
template const PairedKernels& PairedKernels::table<HWY_NAMESPACE::kIsa>();

}  // namespace strop::cpu
