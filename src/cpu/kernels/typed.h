#pragma once

#include <cstdint>

#include "cpu/isa.h"
#include "graph/program.h"
#include "strop/tensor.h"

namespace strop::cpu {

/// Computes `count` results from as many contiguous elements of each operand.
using TypedKernel = void (*)(const void* const* operands, void* results, std::int64_t count);

/// Element-wise work on the common types other than float32. Each gives null where it has no kernel.
struct TypedKernels {
  /// By the type of the last operand.
  TypedKernel (*apply)(Function, DType);
  TypedKernel (*cast)(DType from, DType to);
  /// Between float32 and integers of this type.
  TypedKernel (*quantize)(DType);
  TypedKernel (*dequantize)(DType);

  template <Isa>
  static const TypedKernels& table();
};

}  // namespace strop::cpu
