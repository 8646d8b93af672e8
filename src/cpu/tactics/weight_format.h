#pragma once

#include <functional>
#include <span>
#include <string>

#include "cpu/kernels/widening.h"
#include "plan/precision.h"

namespace strop::cpu {

/// How weights lie in memory for float32 arithmetic: whole, or in 16 bits, two to a word.
class WeightFormat {
 public:
  WeightFormat(Precision precision, Isa isa);

  /// The words that so many weights take.
  std::int64_t words_for(std::int64_t weights) const {
    return precision_ == Precision::fp32 ? weights : (weights + 1) / 2;
  }

  /// Has `fill` write an even number of weights as floats, and leaves them at `words` in this format.
  void store(std::int64_t count, const std::function<void(float*)>& fill, float* words) const;

  /// The name of a form of packed weights, in this format.
  std::string qualify(const std::string& form) const {
    return precision_ == Precision::fp32 ? form : form + " " + std::string(name_of(precision_));
  }

  const WideningKernels::Format& kernels() const { return kernels_; }

 private:
  Precision precision_;
  WideningKernels::Format kernels_;
};

/// Whether weights tolerate rounding, and lie within the narrow range of float16.
bool suit_fp16(std::span<const float> weights);

}  // namespace strop::cpu
