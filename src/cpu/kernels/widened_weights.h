#pragma once

#include "cpu/kernels/plain_method.h"

namespace strop::cpu::HWY_NAMESPACE {

/// Float32 arithmetic on weights that are stored as hwy::bfloat16_t or hwy::float16_t.
template <class Stored>
struct WidenedWeights : FloatArithmetic {
  static constexpr int kWordsInVector = kLanes / 2;

  static HWY_INLINE Vector load_weights(const float* from) {
    return hn::PromoteTo(kFloats,
                         hn::LoadU(hn::Rebind<Stored, Floats>(), reinterpret_cast<const Stored*>(from)));
  }
};

}  // namespace strop::cpu::HWY_NAMESPACE
