#include "cpu/kernels/product.h"

#include "cpu/kernels/tile.h"

namespace strop::cpu::HWY_NAMESPACE {
namespace {

struct PlainMethod {
  using Arguments = Product;

  /// A tile's sums, a row of the panel and an element of a must fit the registers. Eight rows are enough to
  /// hide the latency of a multiply-add, and more would run out of registers for their addresses.
  static constexpr int most_rows(int vectors) { return vectors == kPanelVectors ? 6 : 8; }

  static constexpr int prefetches_per_step(int vectors) { return (vectors * kLanes + 31) / 32; }

  static HWY_INLINE std::int64_t prefetches(const Product& product, int vectors) {
    return term_count(product) * prefetches_per_step(vectors);
  }

  template <int kRows, int kVectors>
  static HWY_INLINE void compute(const Product& product, std::int64_t first_row, Prefetcher& prefetcher) {
    Tile<kRows, kVectors> tile(product, first_row);
    tile.start([](int, int) { return zero(); });
    const float* a[kRows];
    unroll<kRows>([&](auto row) { a[row] = row_of_a(product, first_row + row); });
    const float* b = product.b;
    const std::int64_t b_stride = product.b_stride;
    const Segment* segment = product.segments;
    const Segment* const last = segment + product.segment_count;
    do {
      std::int64_t k = segment->offset;
      const std::int64_t end = k + segment->length;
      do {
        Vector weights[kVectors];
        unroll<kVectors>([&](auto v) { weights[v] = AllLanes::load(b + v * kLanes); });
        prefetcher.advance<prefetches_per_step(kVectors)>();
        tile.for_each_sum([&](auto row, auto v) {
          tile.sums[row][v] = hn::MulAdd(splat(a[row][k]), weights[v], tile.sums[row][v]);
        });
        b += b_stride;
      } while (++k != end);
    } while (++segment != last);
    tile.store();
  }
};

HWY_INLINE float finished(float sum, const Finish& finish, std::int64_t row, std::int64_t column) {
  sum += finish.bias != nullptr ? finish.bias[column] : 0;
  sum += finish.addend != nullptr ? finish.addend[row * finish.addend_stride + column] : 0;
  sum = sum < finish.low ? finish.low : sum;
  return sum > finish.high ? finish.high : sum;
}

template <int kRows, int kColumns>
HWY_NOINLINE HWY_FLATTEN void dot_tile(const Product& product, std::int64_t first_row,
                                       std::int64_t first_column) {
  const float* a[kRows];
  Vector sums[kRows][kColumns];
  unroll<kRows>([&](auto row) {
    a[row] = row_of_a(product, first_row + row);
    unroll<kColumns>([&](auto column) { sums[row][column] = zero(); });
  });
  const std::int64_t b_stride = product.b_stride;
  const float* b = product.b + first_column * b_stride;
  for (std::int64_t i = 0; i < product.segment_count; ++i) {
    const Segment segment = product.segments[i];
    for_each_vector(segment.length, [&](std::int64_t k, auto lanes) {
      Vector weights[kColumns];
      unroll<kColumns>([&](auto column) { weights[column] = lanes.load(b + column * b_stride + k); });
      unroll<kRows>([&](auto row) {
        const Vector elements = lanes.load(a[row] + segment.offset + k);
        unroll<kColumns>([&](auto j) { sums[row][j] = hn::MulAdd(elements, weights[j], sums[row][j]); });
      });
    });
    b += segment.length;
  }
  constexpr int kFours = (kRows * kColumns + 3) / 4;
  float totals[4 * kFours];
  unroll<kFours>([&](auto four) {
    Vector some[4];
    unroll<4>([&](auto i) {
      const int index = HWY_MIN(4 * four + i, kRows * kColumns - 1);
      some[i] = sums[index / kColumns][index % kColumns];
    });
    sum_four(some, totals + 4 * four);
  });
  const Finish finish = product.finish != nullptr ? *product.finish : Finish{};
  for (int row = 0; row < kRows; ++row) {
    const std::int64_t c_row = row_of_c(product, first_row + row);
    float* const c = product.c + c_row * product.c_stride + first_column;
    unroll<kColumns>(
        [&](auto j) { c[j] = finished(totals[row * kColumns + j], finish, c_row, first_column + j); });
  }
}

template <int kRows, int kMostColumns>
HWY_INLINE void dot_rows(const Product& product, std::int64_t row) {
  for (std::int64_t column = 0; column < product.columns; column += kMostColumns) {
    const std::int64_t columns = HWY_MIN(product.columns - column, kMostColumns);
    unroll<kMostColumns>([&](auto index) {
      if (columns == index + 1) {
        dot_tile<kRows, index + 1>(product, row, column);
      }
    });
  }
}

HWY_FLATTEN void multiply_by_dots(const Product& product) {
  constexpr int kRows = 4;
  std::int64_t row = 0;
  for (; product.columns <= kPanelVectors / 2 && row + 2 * kRows <= product.rows; row += 2 * kRows) {
    dot_rows<2 * kRows, kPanelVectors / 2>(product, row);
  }
  for (; row + kRows <= product.rows; row += kRows) {
    dot_rows<kRows, kPanelVectors>(product, row);
  }
  for (; row < product.rows; ++row) {
    dot_rows<1, 6>(product, row);
  }
}

/// Several rows at once: that spares stores, and keeps more reads from memory in flight.
template <int kRows>
HWY_INLINE void add_some_rows(const RowSum& sum, std::int64_t first) {
  const float* rows[kRows];
  Vector values[kRows];
  unroll<kRows>([&](auto i) {
    rows[i] = sum.rows[first + i];
    values[i] = splat(sum.values[first + i]);
  });
  float* const sums = sum.sums;
  for (std::int64_t column = 0, end = sum.columns; column < end; column += kLanes) {
    Vector total = AllLanes::load(sums + column);
    unroll<kRows>([&](auto i) { total = hn::MulAdd(values[i], AllLanes::load(rows[i] + column), total); });
    AllLanes::store(total, sums + column);
  }
}

HWY_FLATTEN void add_rows(const RowSum& sum) {
  constexpr int kRows = 4;
  std::int64_t row = 0;
  for (; row + kRows <= sum.count; row += kRows) {
    add_some_rows<kRows>(sum, row);
  }
  for (; row < sum.count; ++row) {
    add_some_rows<1>(sum, row);
  }
}

constexpr ProductKernels kProductKernels = {kPanelVectors, PlainMethod::most_rows(kPanelVectors),
                                            compute_product<PlainMethod>, multiply_by_dots, add_rows};

}  // namespace
}  // namespace strop::cpu::HWY_NAMESPACE

namespace strop::cpu {

template <Isa>
const ProductKernels& ProductKernels::table() {
  return HWY_NAMESPACE::kProductKernels;
}
template const ProductKernels& ProductKernels::table<HWY_NAMESPACE::kIsa>();

}  // namespace strop::cpu
