#include "cpu/kernels/product.h"

#include "cpu/kernels/finisher.h"

namespace strop::cpu::HWY_NAMESPACE {
namespace {

constexpr int kPanelVectors = kRegisters == 32 ? 4 : 2;

/// A tile's sums, a row of the panel and an element of a must fit the registers. Eight rows are enough to
/// hide the latency of a multiply-add, and more would run out of registers for their addresses.
constexpr int tile_rows(int vectors) {
  return vectors == kPanelVectors ? 6 : 8;
}

HWY_INLINE const float* row_of_a(const Product& product, std::int64_t row) {
  return product.a + (product.a_offsets != nullptr ? product.a_offsets[row] : row * product.a_stride);
}

HWY_INLINE std::int64_t row_of_c(const Product& product, std::int64_t row) {
  return product.c_rows != nullptr ? product.c_rows[row] : row;
}

/// Walks through the upcoming panel, a step for each row of b that a tile reads.
struct Prefetcher {
  const char* next = nullptr;
  std::int64_t step = 0;

  HWY_INLINE void advance() {
    __builtin_prefetch(next, 0, 2);
    next += step;
  }
};

template <int kRows, int kVectors>
class Tile {
 public:
  HWY_INLINE Tile(const Product& product, std::int64_t first_row) : product_(product), first_row_(first_row) {
    unroll<kRows>([&](auto row) { unroll<kVectors>([&](auto v) { sums_[row][v] = zero(); }); });
    if (product.accumulate) {
      for_each_column([&](auto v, auto lanes) {
        unroll<kRows>([&](auto row) { sums_[row][v] = lanes.load(c_row(row) + v * kLanes); });
      });
    }
  }

  HWY_INLINE void multiply(Prefetcher& prefetcher) {
    const float* a[kRows];
    unroll<kRows>([&](auto row) { a[row] = row_of_a(product_, first_row_ + row); });
    const float* b = product_.b;
    const std::int64_t b_stride = product_.b_stride;
    const Segment* segment = product_.segments;
    const Segment* const last = segment + product_.segment_count;
    do {
      std::int64_t k = segment->offset;
      const std::int64_t end = k + segment->length;
      do {
        Vector weights[kVectors];
        unroll<kVectors>([&](auto v) { weights[v] = AllLanes::load(b + v * kLanes); });
        unroll<(kVectors + 1) / 2>([&](auto) { prefetcher.advance(); });
        unroll<kRows>([&](auto row) {
          const Vector element = splat(a[row][k]);
          unroll<kVectors>([&](auto v) { sums_[row][v] = hn::MulAdd(element, weights[v], sums_[row][v]); });
        });
        b += b_stride;
      } while (++k != end);
    } while (++segment != last);
  }

  HWY_INLINE void store() const {
    float* const c = product_.c;
    const std::int64_t stride = product_.c_stride;
    std::int64_t rows[kRows];
    unroll<kRows>([&](auto row) { rows[row] = row_of_c(product_, first_row_ + row); });
    if (product_.finish == nullptr) {
      for_each_column([&](auto v, auto lanes) {
        unroll<kRows>([&](auto row) { lanes.store(sums_[row][v], c + rows[row] * stride + v * kLanes); });
      });
      return;
    }
    const Finish finish = *product_.finish;
    for_each_column([&](auto v, auto lanes) {
      const Finisher finisher(finish, v * kLanes, lanes);
      unroll<kRows>([&](auto row) { finisher.store(sums_[row][v], rows[row], c, stride); });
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
    unroll<kLast>([&](auto v) { body(v, AllLanes()); });
    if (last_lanes == kLanes) {
      body(kLast, AllLanes());
    } else {
      body(kLast, FirstLanes(last_lanes));
    }
  }

  const Product& product_;
  std::int64_t first_row_;
  Vector sums_[kRows][kVectors];
};

template <int kRows, int kVectors>
HWY_NOINLINE HWY_FLATTEN void multiply_tiles(const Product& product, std::int64_t first_row,
                                             std::int64_t end_row, Prefetcher& shared_prefetcher) {
  Prefetcher prefetcher = shared_prefetcher;
  for (std::int64_t row = first_row; row < end_row; row += kRows) {
    Tile<kRows, kVectors> tile(product, row);
    tile.multiply(prefetcher);
    tile.store();
  }
  shared_prefetcher = prefetcher;
}

/// Cuts the rows into tiles whose heights differ by one at most, since a low tile is slow.
template <int kVectors>
void multiply_panel(const Product& product) {
  constexpr int kMostRows = tile_rows(kVectors);
  const auto rows = static_cast<std::uint32_t>(product.rows);
  const std::uint32_t tiles = (rows + kMostRows - 1) / kMostRows;
  const std::uint32_t height = rows / tiles;
  const std::uint32_t rows_in_higher_tiles = rows % tiles * (height + 1);

  std::int64_t depth = 0;
  for (std::int64_t i = 0; i < product.segment_count; ++i) {
    depth += product.segments[i].length;
  }
  const std::int64_t steps = tiles * depth * ((kVectors + 1) / 2);
  const std::int64_t bytes = product.upcoming_floats * static_cast<std::int64_t>(sizeof(float));
  Prefetcher prefetcher = {
      reinterpret_cast<const char*>(product.upcoming != nullptr ? product.upcoming : product.b),
      (bytes + steps - 1) / steps};
  prefetcher.step = HWY_MIN(prefetcher.step, 64);

  unroll<kMostRows>([&](auto index) {
    constexpr int kRows = kMostRows - index;
    if (kRows == height + 1 && rows_in_higher_tiles > 0) {
      multiply_tiles<kRows, kVectors>(product, 0, rows_in_higher_tiles, prefetcher);
    } else if (kRows == height) {
      multiply_tiles<kRows, kVectors>(product, rows_in_higher_tiles, rows, prefetcher);
    }
  });
}

HWY_FLATTEN void multiply(const Product& product) {
  const std::int64_t vectors = (product.columns + kLanes - 1) / kLanes;
  unroll<kPanelVectors>([&](auto index) {
    if (vectors == index + 1) {
      multiply_panel<index + 1>(product);
    }
  });
}

float finished(float sum, const Finish& finish, std::int64_t row, std::int64_t column) {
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
  unroll<kRows>([&](auto row) {
    const std::int64_t c_row = row_of_c(product, first_row + row);
    unroll<kColumns>([&](auto j) {
      const float sum = sum_of_lanes(sums[row][j]);
      product.c[c_row * product.c_stride + first_column + j] =
          product.finish != nullptr ? finished(sum, *product.finish, c_row, first_column + j) : sum;
    });
  });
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
  const float* next_rows[kRows];
  Vector values[kRows];
  unroll<kRows>([&](auto i) {
    rows[i] = sum.rows[first + i];
    next_rows[i] = sum.rows[HWY_MIN(first + kRows + i, sum.count - 1)];
    values[i] = splat(sum.values[first + i]);
  });
  float* const sums = sum.sums;
  for (std::int64_t column = 0, end = sum.columns; column < end; column += kLanes) {
    Vector total = AllLanes::load(sums + column);
    unroll<kRows>([&](auto i) {
      __builtin_prefetch(next_rows[i] + column, 0, 2);
      total = hn::MulAdd(values[i], AllLanes::load(rows[i] + column), total);
    });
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

constexpr ProductKernels kProductKernels = {kPanelVectors, tile_rows(kPanelVectors), multiply,
                                            multiply_by_dots, add_rows};

}  // namespace
}  // namespace strop::cpu::HWY_NAMESPACE

namespace strop::cpu {

template <Isa>
const ProductKernels& ProductKernels::table() {
  return HWY_NAMESPACE::kProductKernels;
}
template const ProductKernels& ProductKernels::table<HWY_NAMESPACE::kIsa>();

}  // namespace strop::cpu
