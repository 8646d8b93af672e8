#pragma once

#include <cstdint>

#include "cpu/isa.h"

namespace strop::cpu {

/// Complex numbers as two planes.
struct ComplexPlanes {
  float* real = nullptr;
  float* imaginary = nullptr;
};

/// One stage of Stockham's transform, which needs no reordering. `width` transforms of `radix * length`
/// points lie side by side in x as [radix, length, width]; they become `radix` times as many of `length`
/// points, in y as [length, radix, width]. Vectors run along the width.
struct FourierStage {
  std::int64_t radix = 2;
  std::int64_t length = 1;
  std::int64_t width = 1;
  /// exp(-2 pi i k / (radix * length)) is the pair of floats at `roots + k * root_stride`.
  const float* roots = nullptr;
  std::int64_t root_stride = 2;
  ComplexPlanes x;
  ComplexPlanes y;
};

struct FourierKernels {
  void (*run_stage)(const FourierStage&);

  template <Isa>
  static const FourierKernels& table();
};

}  // namespace strop::cpu
