// GCC would otherwise copy sums from register to register in the paired loop, which has no slots to spare.
#ifndef __clang__
#pragma GCC optimize("no-tree-coalesce-vars")
#endif

#include "cpu/kernels/narrow_simd.h"
#include "cpu/kernels/plain_method.h"
#include "cpu/kernels/triple.h"

namespace strop::cpu::HWY_NAMESPACE {
namespace {

/// More than all the squares that are too small for a float could add up to.
constexpr float kLeastSumOfSquares = 1e-33F;

/// The low 16 bits of each lane of `first`, and then those of `second`.
HWY_INLINE Vector low_halves(Vector first, Vector second) {
  return hn::BitCast(kFloats,
                     hn::ConcatEven(kShorts, hn::BitCast(kShorts, second), hn::BitCast(kShorts, first)));
}

/// Adds two products to each lane. VNNI is assembly, since not every processor with AVX-512 has it.
HWY_INLINE Vector dot(Vector a, Vector b, Vector sum) {
#if HWY_TARGET == HWY_AVX3
  __m512 result = sum.raw;
  asm("vpdpwssd %2, %1, %0" : "+v"(result) : "v"(a.raw), "v"(b.raw));
  return {result};
#else
  const Ints products = dot_pairs(hn::BitCast(kShorts, a), hn::BitCast(kShorts, b));
  return hn::BitCast(kFloats, hn::BitCast(kInts, sum) + products);
#endif
}

/// Its vectors of sums hold integers until they are concluded.
struct Int16Arithmetic : FloatArithmetic {
  using Arguments = ScaledProduct;

  static HWY_INLINE Vector add(Vector a, Vector b) {
    return hn::BitCast(kFloats, hn::BitCast(kShorts, a) + hn::BitCast(kShorts, b));
  }

  static HWY_INLINE Vector multiply_add(Vector a, Vector b, Vector sum) { return dot(a, b, sum); }

  template <class Sums>
  static HWY_INLINE void conclude(Sums& tile, const ScaledProduct& product, std::int64_t first_row) {
    if (product.row_scales != nullptr) {
      tile.for_each_sum([&](auto row, auto v) {
        tile.sums[row][v] = hn::ConvertTo(kFloats, hn::BitCast(kInts, tile.sums[row][v])) *
                            AllLanes::load(product.column_scales + v * kLanes) *
                            splat(product.row_scales[first_row + row]);
      });
    }
  }
};

HWY_INLINE void sum_squares(const RowGroup& group, const float* factors, float* totals) {
  Vector squares[RowGroup::kRows] = {zero(), zero(), zero(), zero()};
  group.for_each_piece(factors, [&](auto row, std::int64_t /*term*/, Vector first, Vector second) {
    squares[row] = squares[row] + hn::MulAdd(first, first, second * second);
  });
  sum_four(squares, totals);
}

/// A row that is not finite gets such a scale, and so do its results.
HWY_FLATTEN void narrow_rows(const Product& source, const float* factors, const NarrowRows& rows,
                             float* scales) {
  for (std::int64_t first_row = 0; first_row < source.rows; first_row += kLanes) {
    const std::int64_t count = lesser(kLanes, source.rows - first_row);
    float each[kLanes] = {};
    for (std::int64_t i = 0; i < count; i += RowGroup::kRows) {
      sum_squares(RowGroup(source, first_row + i), factors, each + i);
    }
    const Vector lengths = hn::Sqrt(AllLanes::load(each) + splat(kLeastSumOfSquares));
    AllLanes::store(lengths * splat(1 / Int16Kernels::kRowLength), scales + first_row);
    AllLanes::store(splat(Int16Kernels::kRowLength) / lengths, each);
    for (std::int64_t i = 0; i < count; i += RowGroup::kRows) {
      Vector gains[RowGroup::kRows];
      unroll<RowGroup::kRows>([&](auto row) { gains[row] = splat(each[i + row]); });
      RowGroup(source, first_row + i).narrow(factors, rows, [&](auto row, Vector first, Vector second) {
        return low_halves(hn::MulAdd(first, gains[row], splat(kRounder)),
                          hn::MulAdd(second, gains[row], splat(kRounder)));
      });
    }
  }
}

struct PairedMethod {
  using Arguments = PairedScaledProduct;

  static constexpr int most_rows(int vectors) {
    return HWY_MIN(rows_beside_triple(vectors), vectors == 3 ? 6 : 8);
  }

  static constexpr int prefetches_per_step(int vectors) { return (3 * vectors + 1) / 2; }

  static HWY_INLINE std::int64_t prefetches(const Product& product, int vectors) {
    return product.segments->length * prefetches_per_step(vectors);
  }

  template <int kRows, int kVectors>
  static HWY_INLINE void compute(const Arguments& product, std::int64_t first_row, Prefetcher& prefetcher) {
    Tile<kRows, kVectors> tile(product, first_row);
    tile.start([&](int row, int v) {
      return hn::BitCast(kFloats, hn::Neg(hn::LoadU(kInts, product.column_cross_terms + v * kLanes)) -
                                      hn::Set(kInts, product.row_cross_terms[first_row + row]));
    });
    const float* a[kRows];
    unroll<kRows>([&](auto row) { a[row] = product.a + (first_row + row) * product.a_stride; });
    const float* b = product.b;
    const std::int64_t third = product.third;
    std::int64_t k = product.segments->offset;
    const std::int64_t end = k + product.segments->length;
    do {
      add_triple<Int16Arithmetic>(a, k, third, b, tile);
      prefetcher.advance<prefetches_per_step(kVectors)>();
      b += 3 * kVectors * kLanes;
    } while (++k != end);
    Int16Arithmetic::conclude(tile, product, first_row);
    tile.store();
  }
};

HWY_FLATTEN void sum_cross_terms(const NarrowRows& rows, std::int64_t count, std::int64_t third,
                                 std::int32_t* sums) {
  for (std::int64_t first_row = 0; first_row < count; first_row += RowGroup::kRows) {
    const float* const words = rows.words + first_row * rows.stride;
    Vector products[RowGroup::kRows] = {zero(), zero(), zero(), zero()};
    for_each_vector(third, [&](std::int64_t k, auto lanes) {
      unroll<RowGroup::kRows>([&](auto row) {
        const float* const pair = words + row * rows.stride + k;
        products[row] = dot(lanes.load(pair), lanes.load(pair + third), products[row]);
      });
    });
    Ints integers[RowGroup::kRows];
    unroll<RowGroup::kRows>([&](auto row) { integers[row] = hn::BitCast(kInts, products[row]); });
    sum_four(integers, sums + first_row);
  }
}

template <class Paired>
constexpr Int16Kernels int16_kernels() {
  Int16Kernels table = {narrow_rows, compute_product<PlainMethod<Int16Arithmetic>>, nullptr, sum_cross_terms};
  if constexpr (kIsa == Isa::avx512) {
    table.multiply_paired = compute_product<Paired>;
  }
  return table;
}

constexpr Int16Kernels kInt16Kernels = int16_kernels<PairedMethod>();

}  // namespace
}  // namespace strop::cpu::HWY_NAMESPACE

namespace strop::cpu {

template <Isa>
const Int16Kernels& Int16Kernels::table() {
  return HWY_NAMESPACE::kInt16Kernels;
}
template const Int16Kernels& Int16Kernels::table<HWY_NAMESPACE::kIsa>();

}  // namespace strop::cpu
