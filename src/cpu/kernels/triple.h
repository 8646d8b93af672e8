#pragma once

// One step of a product by the identity in kernels/paired.h, for any arithmetic.

#include "cpu/kernels/tile.h"

namespace strop::cpu::HWY_NAMESPACE {

/// The most rows of sums that leave registers for two rows of the panel, two words of a and their two sums.
constexpr int rows_beside_triple(int vectors) {
  return (kRegisters - 4) / vectors - 2;
}

/// Adds three terms to each sum: a pair and a single, which lie `third` apart in the rows of a from word k
/// on, and in three rows of the panel from b on.
template <class Arithmetic, int kRows, int kVectors>
HWY_INLINE void add_triple(const float* const* a, std::int64_t k, std::int64_t third, const float* b,
                           Tile<kRows, kVectors>& tile) {
  Vector weights[3][kVectors];
  const auto load_weights = [&](auto index) {
    unroll<kVectors>(
        [&](auto v) { weights[index][v] = AllLanes::load(b + (index * kVectors + v) * kLanes); });
  };
  unroll<2>(load_weights);
  tile.for_each_sum([&](auto row, auto v) {
    const Vector first = Arithmetic::add(splat(a[row][k]), weights[1][v]);
    const Vector second = Arithmetic::add(splat(a[row][k + third]), weights[0][v]);
    tile.sums[row][v] = Arithmetic::multiply_add(first, second, tile.sums[row][v]);
  });
  load_weights(2);
  tile.for_each_sum([&](auto row, auto v) {
    tile.sums[row][v] =
        Arithmetic::multiply_add(splat(a[row][k + 2 * third]), weights[2][v], tile.sums[row][v]);
  });
}

}  // namespace strop::cpu::HWY_NAMESPACE
