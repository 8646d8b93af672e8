#pragma once

#include "cpu/kernels/product.h"

namespace strop::cpu {

/// The float32 kernels of the same names, for weights of 16 bits that are widened as they are loaded. Two
/// neighbouring columns share a word, and pointers and strides still count words.
struct WideningKernels {
  struct Format {
    void (*multiply)(const Product&);
    void (*add_rows)(const RowSum&);
  };

  Format bf16;
  Format fp16;

  template <Isa>
  static const WideningKernels& table();
};

}  // namespace strop::cpu
