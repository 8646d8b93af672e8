#include "cpu/tactics/weight_format.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "base/half.h"
#include "cpu/tactic.h"

namespace strop::cpu {
namespace {

/// Where even the largest weight is below this, most are denormal in float16, and lose their digits.
constexpr float kSmallFp16 = 0x1p-12F;

WideningKernels::Format kernels_for(Precision precision, Isa isa) {
  if (precision == Precision::fp32) {
    return {kernels<ProductKernels>(isa).multiply, kernels<ProductKernels>(isa).add_rows};
  }
  return precision == Precision::bf16 ? kernels<WideningKernels>(isa).bf16
                                      : kernels<WideningKernels>(isa).fp16;
}

}  // namespace

WeightFormat::WeightFormat(Precision precision, Isa isa)
    : precision_(precision), kernels_(kernels_for(precision, isa)) {}

void WeightFormat::store(std::int64_t count, const std::function<void(float*)>& fill, float* words) const {
  if (precision_ == Precision::fp32) {
    fill(words);
    return;
  }
  std::vector<float> whole(count);
  fill(whole.data());
  auto* const halves = reinterpret_cast<std::uint16_t*>(words);
  if (precision_ == Precision::bf16) {
    std::ranges::transform(whole, halves, [](float weight) { return to_bfloat16(weight); });
  } else {
    std::ranges::transform(whole, halves, [](float weight) { return to_float16(weight); });
  }
}

bool suit_fp16(std::span<const float> weights) {
  const auto any_above = [&](float limit) {
    return std::ranges::any_of(weights, [=](float weight) { return std::abs(weight) > limit; });
  };
  return tolerate_rounding(weights) && any_above(kSmallFp16) && !any_above(kLargestHalf);
}

}  // namespace strop::cpu
