#pragma once

// What the product kernels share: a tile of sums in registers, and the walk of tiles down a panel.

#include "cpu/kernels/finisher.h"
#include "cpu/kernels/product.h"

namespace strop::cpu::HWY_NAMESPACE {

inline constexpr int kPanelVectors = kRegisters == 32 ? 4 : 2;

/// For a Product or an IntegerProduct.
template <class AnyProduct>
HWY_INLINE auto row_of_a(const AnyProduct& product, std::int64_t row) {
  return product.a + (product.a_offsets != nullptr ? product.a_offsets[row] : row * product.a_stride);
}

/// Calls `step(k)` for every kStride-th place of the product's segments, none of which is empty.
template <int kStride, class AnyProduct, class Step>
HWY_INLINE void for_each_step(const AnyProduct& product, const Step& step) {
  const Segment* segment = product.segments;
  const Segment* const last = segment + product.segment_count;
  do {
    std::int64_t k = segment->offset;
    const std::int64_t end = k + segment->length;
    do {
      step(k);
      k += kStride;
    } while (k != end);
  } while (++segment != last);
}

/// The terms in each of the product's sums.
HWY_INLINE std::int64_t term_count(const Product& product) {
  std::int64_t count = 0;
  for (std::int64_t i = 0; i < product.segment_count; ++i) {
    count += product.segments[i].length;
  }
  return count;
}

HWY_INLINE std::int64_t row_of_c(const Product& product, std::int64_t row) {
  return product.c_rows != nullptr ? product.c_rows[row] : row;
}

/// Sums the lanes of each of four vectors, far more cheaply than one by one.
template <class V, class T>
HWY_INLINE void sum_four(const V* v, T* totals) {
  constexpr hn::DFromV<V> kAll;
  const auto fold = [&](V a, V b) {
    return hn::InterleaveLower(kAll, a, b) + hn::InterleaveUpper(kAll, a, b);
  };
  T blocks[kLanes];  // each block of four lanes holds a share of the four sums
  hn::StoreU(fold(fold(v[0], v[2]), fold(v[1], v[3])), kAll, blocks);
  constexpr hn::FixedTag<T, 4> kFour;
  auto total = hn::LoadU(kFour, blocks);
  unroll<kLanes / 4 - 1>([&](auto block) { total = total + hn::LoadU(kFour, blocks + 4 * (block + 1)); });
  hn::StoreU(total, kFour, totals);
}

/// Walks through the upcoming panel in even steps, spread over all the tiles of this one.
struct Prefetcher {
  const char* next = nullptr;
  std::int64_t step = 0;

  template <int kSteps>
  HWY_INLINE void advance() {
    unroll<kSteps>([&](auto) {
      __builtin_prefetch(next);
      next += step;
    });
  }
};

template <int kRows, int kVectors>
class Tile {
 public:
  Vector sums[kRows][kVectors];

  HWY_INLINE Tile(const Product& product, std::int64_t first_row)
      : product_(product), first_row_(first_row) {}

  /// Sets each sum to `initial(row, vector)`, or to what c holds where the product accumulates.
  template <class Initial>
  HWY_INLINE void start(const Initial& initial) {
    if (product_.accumulate) {
      for_each_column([&](auto v, auto lanes) {
        unroll<kRows>([&](auto row) { sums[row][v] = lanes.load(c_row(row) + v * kLanes); });
      });
      return;
    }
    for_each_sum([&](auto row, auto v) { sums[row][v] = initial(row, v); });
  }

  template <class Body>
  static HWY_INLINE void for_each_sum(const Body& body) {
    unroll<kRows>([&](auto row) { unroll<kVectors>([&](auto v) { body(row, v); }); });
  }

  HWY_INLINE void store() const {
    float* const c = product_.c;
    const std::int64_t stride = product_.c_stride;
    std::int64_t rows[kRows];
    unroll<kRows>([&](auto row) { rows[row] = row_of_c(product_, first_row_ + row); });
    if (product_.finish == nullptr) {
      for_each_column([&](auto v, auto lanes) {
        unroll<kRows>([&](auto row) { lanes.store(sums[row][v], c + rows[row] * stride + v * kLanes); });
      });
      return;
    }
    const Finish finish = *product_.finish;
    // GCC would leave this out of line where two methods share it, and the sums would then live in memory.
    for_each_column([&](auto v, auto lanes) __attribute__((always_inline)) {
      const Finisher finisher(finish, v * kLanes, lanes);
      unroll<kRows>([&](auto row) { finisher.store(sums[row][v], rows[row], c, stride); });
    });
  }

 private:
  HWY_INLINE const float* c_row(int row) const {
    return product_.c + row_of_c(product_, first_row_ + row) * product_.c_stride;
  }

  template <class Body>
  HWY_INLINE void for_each_column(const Body& body) const {
    constexpr std::integral_constant<int, kVectors - 1> kLast;
    const std::int64_t last_lanes = product_.columns - kLast * kLanes;
    unroll<kLast>([&](auto v) __attribute__((always_inline)) { body(v, AllLanes()); });
    if (last_lanes == kLanes) {
      body(kLast, AllLanes());
    } else {
      body(kLast, FirstLanes(last_lanes));
    }
  }

  const Product& product_;
  std::int64_t first_row_;
};

// A Method has the type of its Arguments, `most_rows(vectors)` for its tiles, the number of
// `prefetches(arguments, vectors)` that one makes, and `compute<rows, vectors>(arguments, row, prefetcher)`.

template <class Method, int kRows, int kVectors>
HWY_NOINLINE HWY_FLATTEN void compute_tiles(const typename Method::Arguments& arguments,
                                            std::int64_t first_row, std::int64_t end_row,
                                            Prefetcher& shared_prefetcher) {
  Prefetcher prefetcher = shared_prefetcher;
  for (std::int64_t row = first_row; row < end_row; row += kRows) {
    Method::template compute<kRows, kVectors>(arguments, row, prefetcher);
  }
  shared_prefetcher = prefetcher;
}

/// Cuts the rows into tiles whose heights differ by one at most, since a low tile is slow.
template <class Method, int kVectors>
HWY_INLINE void compute_panel(const typename Method::Arguments& arguments) {
  constexpr int kMostRows = Method::most_rows(kVectors);
  const auto rows = static_cast<std::uint32_t>(arguments.rows);
  const std::uint32_t tiles = (rows + kMostRows - 1) / kMostRows;
  const std::uint32_t height = rows / tiles;
  const std::uint32_t rows_in_higher_tiles = rows % tiles * (height + 1);

  const std::int64_t steps = tiles * Method::prefetches(arguments, kVectors);
  // The processor's own prefetching does better for a few rows that read the panel just once.
  const std::int64_t step = rows <= 4 ? 0 : (arguments.upcoming_floats * 4 + steps - 1) / steps;
  const float* upcoming = arguments.upcoming != nullptr ? arguments.upcoming : arguments.b;
  Prefetcher prefetcher = {reinterpret_cast<const char*>(upcoming), HWY_MIN(step, 64)};

  unroll<kMostRows>([&](auto index) {
    constexpr int kRows = kMostRows - index;
    if (kRows == height + 1 && rows_in_higher_tiles > 0) {
      compute_tiles<Method, kRows, kVectors>(arguments, 0, rows_in_higher_tiles, prefetcher);
    } else if (kRows == height) {
      compute_tiles<Method, kRows, kVectors>(arguments, rows_in_higher_tiles, rows, prefetcher);
    }
  });
}

template <class Method>
HWY_FLATTEN void compute_product(const typename Method::Arguments& arguments) {
  const std::int64_t vectors = (arguments.columns + kLanes - 1) / kLanes;
  unroll<kPanelVectors>([&](auto index) {
    if (vectors == index + 1) {
      compute_panel<Method, index + 1>(arguments);
    }
  });
}

}  // namespace strop::cpu::HWY_NAMESPACE
