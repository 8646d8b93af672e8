#pragma once

// Products of 16-bit numbers, by instructions that take two terms of each sum at once. Those two share a word
// of 32 bits, in a and in b alike. The pointers, strides and segments of such a Product count words.

#include <cstdint>

#include "cpu/kernels/product.h"

namespace strop::cpu {

/// The left side of a product, gathered and narrowed. A row of odd length ends in a zero.
struct NarrowRows {
  static constexpr std::int64_t kAtOnce = 4;

  /// Rows are written `kAtOnce` at a time, and each up to a cache line past its end.
  static constexpr std::int64_t stride_for(std::int64_t depth) { return ((depth + 31) / 32 + 1) * 16; }
  static constexpr std::int64_t words_for(std::int64_t rows, std::int64_t depth) {
    return (rows + kAtOnce - 1) / kAtOnce * kAtOnce * stride_for(depth);
  }

  float* words = nullptr;
  std::int64_t stride = 0;
};

/// Only for a processor that `has_bf16_dots`.
struct Bf16Kernels {
  /// Gathers the left side of `source`, rounded to nearest even.
  void (*narrow_rows)(const Product& source, const NarrowRows& rows);

  /// Rounds `depth` rows of floats into a panel whose rows are `width` words apart, padded with zeros to
  /// whole vectors.
  void (*narrow_panel)(const float* from, std::int64_t stride, std::int64_t depth, std::int64_t columns,
                       std::int64_t width, float* panel);

  void (*multiply)(const Product&);

  /// Narrows a left side that is a plain matrix into `words`, and has the product read it there.
  void narrow_left_side(Product& product, std::int64_t depth, float* words) const {
    const Segment whole = {0, depth};
    Product source = product;
    source.segments = &whole;
    source.segment_count = 1;
    product.a = words;
    product.a_stride = NarrowRows::stride_for(depth);
    narrow_rows(source, {words, product.a_stride});
  }

  template <Isa>
  static const Bf16Kernels& table();
};

/// Integer sums become floats by a scale for each row and each column. A part of the sum that is not the last
/// has no scales, and leaves integers in c.
struct ScaledProduct : Product {
  const float* row_scales = nullptr;
  const float* column_scales = nullptr;
};

/// The same product in two thirds of the multiplications, by the identity in kernels/paired.h, which is exact
/// in integers. A row of a has three thirds: word k of the first is paired with word k of the second, and the
/// last holds singles. Its one segment is within the first third, and b has three rows for each word of that.
struct PairedScaledProduct : ScaledProduct {
  std::int64_t third = 0;
  /// Each line's sum of the products within its pairs, modulo 2^32.
  const std::int32_t* row_cross_terms = nullptr;
  const std::int32_t* column_cross_terms = nullptr;
};

/// Only for a processor that `has_int16_dots`. No sum can exceed the product of the lengths of its row and
/// its column, as vectors. So these are scaled to lengths whose product, even after rounding, fits 32 bits.
struct Int16Kernels {
  static constexpr float kRowLength = 24000;
  static constexpr float kColumnLength = 88000;
  /// Added to any term of a row, it fits 16 bits.
  static constexpr float kLargestWeight = 8700;
  static constexpr std::int64_t kMostTerms = 32768;

  /// Gathers the left side of `source`, with term k of each row multiplied by `factors[k]`, and gives the
  /// scale of each row. `scales` has room for whole vectors.
  void (*narrow_rows)(const Product& source, const float* factors, const NarrowRows& rows, float* scales);

  void (*multiply)(const ScaledProduct&);

  /// Null below AVX-512, where a plain product already keeps the adders busy.
  void (*multiply_paired)(const PairedScaledProduct&);
  void (*sum_cross_terms)(const NarrowRows& rows, std::int64_t count, std::int64_t third, std::int32_t* sums);

  template <Isa>
  static const Int16Kernels& table();
};

}  // namespace strop::cpu
