#pragma once

#include <cstddef>
#include <cstdint>

#include "cpu/isa.h"

namespace strop::cpu {

/// One axis of a copy, with its strides in elements.
struct CopyAxis {
  std::int64_t size = 1;
  std::int64_t from = 0;
  std::int64_t to = 0;
};

/// Any strides will do. A copy is fastest where the columns are contiguous in the target, and either they or
/// the rows are contiguous in the source.
struct CopyBlock {
  CopyAxis columns;
  CopyAxis rows = {};
  CopyAxis planes = {};
  std::size_t element_size = sizeof(float);  ///< 1, 2, 4 or 8
};

struct CopyKernels {
  /// The source and the target do not overlap.
  void (*copy)(const CopyBlock&, const void* from, void* to);

  template <Isa>
  static const CopyKernels& table();
};

}  // namespace strop::cpu
