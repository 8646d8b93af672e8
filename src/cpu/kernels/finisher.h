#pragma once

#include "cpu/kernels/finish.h"
#include "cpu/kernels/simd.h"

namespace strop::cpu::HWY_NAMESPACE {

/// Applies a Finish to one vector's worth of columns, row after row.
template <class Lanes>
class Finisher {
 public:
  HWY_INLINE Finisher(const Finish& finish, std::int64_t column, Lanes lanes)
      : bias_(finish.bias != nullptr ? lanes.load(finish.bias + column) : zero()),
        low_(splat(finish.low)),
        high_(splat(finish.high)),
        addend_(finish.addend),
        addend_stride_(finish.addend_stride),
        column_(column),
        lanes_(lanes) {}

  /// Stores the finished sum in that row of `matrix`.
  HWY_INLINE void store(Vector sum, std::int64_t row, float* matrix, std::int64_t stride) const {
    sum = sum + bias_;
    if (addend_ != nullptr) {
      sum = sum + lanes_.load(addend_ + row * addend_stride_ + column_);
    }
    lanes_.store(clamp(sum, low_, high_), matrix + row * stride + column_);
  }

 private:
  Vector bias_;
  Vector low_;
  Vector high_;
  const float* addend_;
  std::int64_t addend_stride_;
  std::int64_t column_;
  Lanes lanes_;
};

}  // namespace strop::cpu::HWY_NAMESPACE
