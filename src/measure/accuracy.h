#pragma once

#include <array>
#include <string>
#include <string_view>

#include "strop/tensor.h"

namespace strop {

/// The share of elements beyond the tolerances; the mean, mean squared and largest difference; and one less
/// the cosine of the angle.
inline constexpr std::array<std::string_view, 5> kAccuracyMeasures = {"l0", "l1", "l2", "lInf", "cos"};

struct AccuracyMeasure {
  std::string name = "l0";
  double absolute_tolerance = 0;
  double relative_tolerance = 0;

  /// 0 for equal tensors. They have one size, and a NaN in either never passes for a small loss.
  double between(const Tensor& result, const Tensor& reference) const;
};

}  // namespace strop
