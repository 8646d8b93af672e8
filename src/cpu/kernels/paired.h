#pragma once

// Products in two thirds of the multiplications, for cores whose adders would otherwise stand idle.
//
// Winograd's identity of 1968, a0 b0 + a1 b1 = (a0 + b1)(a1 + b0) - a0 a1 - b0 b1, trades a multiplication
// for two additions: its last two terms are summed once for each row of a and each column of b. Treating two
// terms in three that way keeps two multipliers and two adders equally busy. The sums mix a with b, so both
// are first scaled to a root mean square near one, by powers of two, which is exact.

#include <cstdint>

#include "cpu/kernels/product.h"

namespace strop::cpu {

/// The terms of a sum come in groups of sixteen triples: sixteen first members of pairs, then their partners,
/// then sixteen singles. A last, shorter group is cut into thirds likewise, and padded with zeros.
struct Triples {
  static constexpr std::int64_t kPerGroup = 16;
  static constexpr std::int64_t kGroupFloats = 3 * kPerGroup;
};

/// The left side of a product, scaled and laid out in groups.
struct PairedRows {
  float* data = nullptr;
  std::int64_t stride = 0;
  float* scales = nullptr;       ///< what undoes each row's scaling
  float* cross_terms = nullptr;  ///< each row's sum of a0 a1
  /// The number of lopsided rows, and then which they are: those in which a few terms outweigh all the
  /// others. Pairing would spread the rounding of those few into columns that give them no weight.
  std::int64_t* lopsided = nullptr;
};

/// Here a is PairedRows::data, and b has three rows for each triple: a pair, and then a single. Until the
/// part of the sum that has a `finish`, c holds scaled sums. With no triples, it only finishes those.
struct PairedProduct : Product {
  std::int64_t triples = 0;
  const float* row_scales = nullptr;
  const float* row_cross_terms = nullptr;
  const float* column_scales = nullptr;
  const float* column_cross_terms = nullptr;
};

struct PairedKernels {
  /// The rows that the widest panel is multiplied by at a time.
  int tile_rows;

  /// Gathers the left side of `source`, with term k of each row multiplied by `factors[k]`.
  void (*prepare_rows)(const Product& source, const float* factors, const PairedRows& rows);

  void (*multiply)(const PairedProduct&);

  template <Isa>
  static const PairedKernels& table();
};

}  // namespace strop::cpu
