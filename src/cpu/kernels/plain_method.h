#pragma once

// The plain product, for any arithmetic whose step takes one word of a and one row of the panel.

#include "cpu/kernels/tile.h"

namespace strop::cpu::HWY_NAMESPACE {

/// The arithmetic of float32. Others replace some of its members.
struct FloatArithmetic {
  using Arguments = Product;

  /// The words of 32 bits that a vector of weights takes in memory.
  static constexpr int kWordsInVector = kLanes;

  static HWY_INLINE Vector load_weights(const float* from) { return AllLanes::load(from); }
  static HWY_INLINE Vector add(Vector a, Vector b) { return a + b; }
  static HWY_INLINE Vector multiply_add(Vector a, Vector b, Vector sum) { return hn::MulAdd(a, b, sum); }

  /// Turns the sums into what the tile stores.
  template <class Sums>
  static HWY_INLINE void conclude(Sums& /*tile*/, const Product& /*product*/, std::int64_t /*first_row*/) {}
};

template <class Arithmetic>
struct PlainMethod {
  using Arguments = typename Arithmetic::Arguments;

  /// A tile's sums, a row of the panel and an element of a must fit the registers. Eight rows are enough to
  /// hide the latency of a multiply-add, and more would run out of registers for their addresses.
  static constexpr int most_rows(int vectors) { return vectors == kPanelVectors ? 6 : 8; }

  static constexpr int prefetches_per_step(int vectors) {
    return (vectors * Arithmetic::kWordsInVector + 31) / 32;
  }

  static HWY_INLINE std::int64_t prefetches(const Product& product, int vectors) {
    return term_count(product) * prefetches_per_step(vectors);
  }

  template <int kRows, int kVectors>
  static HWY_INLINE void compute(const Arguments& product, std::int64_t first_row, Prefetcher& prefetcher) {
    Tile<kRows, kVectors> tile(product, first_row);
    tile.start([](int, int) { return zero(); });
    const float* a[kRows];
    unroll<kRows>([&](auto row) { a[row] = row_of_a(product, first_row + row); });
    const float* b = product.b;
    const std::int64_t b_stride = product.b_stride;
    for_each_step<1>(product, [&](std::int64_t k) {
      Vector weights[kVectors];
      unroll<kVectors>(
          [&](auto v) { weights[v] = Arithmetic::load_weights(b + v * Arithmetic::kWordsInVector); });
      prefetcher.advance<prefetches_per_step(kVectors)>();
      tile.for_each_sum([&](auto row, auto v) {
        tile.sums[row][v] = Arithmetic::multiply_add(splat(a[row][k]), weights[v], tile.sums[row][v]);
      });
      b += b_stride;
    });
    Arithmetic::conclude(tile, product, first_row);
    tile.store();
  }
};

/// Several rows at once: that spares stores, and keeps more reads from memory in flight. The processor cannot
/// foresee the jump to the `next` rows, so prefetching runs on into those.
template <class Arithmetic, int kRows>
HWY_INLINE void add_some_rows(const RowSum& sum, std::int64_t first, std::int64_t next) {
  constexpr int kWordsInLine = 16;
  constexpr int kWordsInVector = Arithmetic::kWordsInVector;
  Vector values[kRows];
  const float* rows[kRows];
  unroll<kRows>([&](auto i) {
    rows[i] = sum.rows[first + i];
    values[i] = splat(sum.values[first + i]);
  });
  const std::int64_t words = sum.columns / kLanes * kWordsInVector;
  const std::int64_t lead = lesser(16 * kWordsInLine, words);
  float* const all_sums = sum.sums;
  const auto add_vectors = [&]<int kVectors>(std::integral_constant<int, kVectors>, std::int64_t word,
                                             const float* const* ahead, std::int64_t distance) {
    float* const sums = all_sums + word * (kLanes / kWordsInVector);
    Vector totals[kVectors];
    unroll<kVectors>([&](auto v) { totals[v] = AllLanes::load(sums + v * kLanes); });
    unroll<kRows>([&](auto i) {
      __builtin_prefetch(ahead[i] + (word + distance));
      unroll<kVectors>([&](auto v) {
        totals[v] =
            hn::MulAdd(values[i], Arithmetic::load_weights(rows[i] + word + v * kWordsInVector), totals[v]);
      });
    });
    unroll<kVectors>([&](auto v) { AllLanes::store(totals[v], sums + v * kLanes); });
  };
  constexpr std::integral_constant<int, kWordsInLine / kWordsInVector> kLine;
  std::int64_t word = 0;
  for (; word + kWordsInLine <= words - lead; word += kWordsInLine) {
    add_vectors(kLine, word, rows, lead);
  }
  for (; word + kWordsInLine <= words; word += kWordsInLine) {
    add_vectors(kLine, word, sum.rows + next, lead - words);
  }
  for (; word < words; word += kWordsInVector) {
    add_vectors(std::integral_constant<int, 1>(), word, rows, 0);
  }
}

template <class Arithmetic>
HWY_FLATTEN void add_rows(const RowSum& sum) {
  constexpr int kRows = 8;
  std::int64_t row = 0;
  for (; row + kRows <= sum.count; row += kRows) {
    add_some_rows<Arithmetic, kRows>(sum, row, lesser(row + kRows, sum.count - kRows));
  }
  for (; row < sum.count; ++row) {
    add_some_rows<Arithmetic, 1>(sum, row, row);
  }
}

}  // namespace strop::cpu::HWY_NAMESPACE
