#pragma once

#include <cstdint>

#include "cpu/isa.h"
#include "cpu/kernels/finish.h"

namespace strop::cpu {

/// A contiguous piece of each row of a product's left side. A matrix has one; a convolution has one for each
/// run of taps, which is how it does without an im2col buffer.
struct Segment {
  std::int64_t offset = 0;
  std::int64_t length = 0;
};

/// c = finish(a b), where b is one panel: a few vectors wide, with a row for each element of the segments.
struct Product {
  std::int64_t rows = 0;
  std::int64_t columns = 0;

  /// Row i starts at `a + a_offsets[i]` or, without offsets, at `a + i * a_stride`.
  const float* a = nullptr;
  std::int64_t a_stride = 0;
  const std::int64_t* a_offsets = nullptr;
  const Segment* segments = nullptr;
  std::int64_t segment_count = 0;

  /// Its rows are read in whole vectors, past `columns` if need be.
  const float* b = nullptr;
  std::int64_t b_stride = 0;

  /// Row i of the result is row `c_rows[i]` of c and of the addend or, without that list, row i.
  float* c = nullptr;
  std::int64_t c_stride = 0;
  const std::int64_t* c_rows = nullptr;
  bool accumulate = false;  ///< sums start from c rather than from zero
  const Finish* finish = nullptr;

  /// Memory to bring into cache at an even pace meanwhile: the panel that comes next.
  const float* upcoming = nullptr;
  std::int64_t upcoming_floats = 0;
};

/// y += x w, for a vector x whose zeros are left out: the sum of `values[i]` times the row at `rows[i]`.
struct RowSum {
  const float* const* rows = nullptr;
  const float* values = nullptr;
  std::int64_t count = 0;
  std::int64_t columns = 0;  ///< a multiple of the lanes
  float* sums = nullptr;
};

struct ProductKernels {
  /// The vectors in the widest panel.
  int panel_vectors;
  /// The rows that the widest panel is multiplied by at a time.
  int tile_rows;

  void (*multiply)(const Product&);

  /// The same product, with vectors running along the segments, for results too narrow to fill one. Here b
  /// is transposed: column j starts at `b + j * b_stride`. It neither accumulates nor prefetches, and takes
  /// any number of columns.
  void (*multiply_by_dots)(const Product&);

  void (*add_rows)(const RowSum&);

  template <Isa>
  static const ProductKernels& table();
};

}  // namespace strop::cpu
