#include "cpu/kernels/product.h"

#include "cpu/kernels/plain_method.h"

namespace strop::cpu::HWY_NAMESPACE {
namespace {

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

constexpr ProductKernels kProductKernels = {
    kPanelVectors, PlainMethod<FloatArithmetic>::most_rows(kPanelVectors),
    compute_product<PlainMethod<FloatArithmetic>>, multiply_by_dots, add_rows<FloatArithmetic>};

}  // namespace
}  // namespace strop::cpu::HWY_NAMESPACE

namespace strop::cpu {

template <Isa>
const ProductKernels& ProductKernels::table() {
  return HWY_NAMESPACE::kProductKernels;
}
template const ProductKernels& ProductKernels::table<HWY_NAMESPACE::kIsa>();

}  // namespace strop::cpu
