#pragma once

#include <cstdint>

#include "cpu/isa.h"
#include "graph/program.h"

namespace strop::cpu {

/// One instruction of a Program over a block of rows and columns.
struct BlockOperation {
  struct Operand {
    const float* data = nullptr;
    std::int64_t row_stride = 0;
    bool one_per_row = false;  ///< otherwise a row's elements are contiguous
  };

  std::int64_t rows = 0;
  std::int64_t columns = 0;
  Operand operands[3];
  float* result = nullptr;  ///< may be the same block as an operand
  std::int64_t result_stride = 0;
};

using BlockKernel = void (*)(const BlockOperation&);

struct ElementwiseKernels {
  /// Null for the bit functions, which no Program holds.
  BlockKernel (*kernel_for)(Function);

  template <Isa>
  static const ElementwiseKernels& table();
};

}  // namespace strop::cpu
