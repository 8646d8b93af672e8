#pragma once

#include <optional>
#include <vector>

#include "calibrate/calibration.h"
#include "calibrate/histogram.h"

namespace strop::calibration {

/// Sums up the values that one tensor takes, in memory that depends only on its number of channels.
class Observer {
 public:
  /// The tensor is float32, and its last axis, the channels, is the same every time.
  void observe(const Tensor& tensor);

  /// Nothing unless there were values, and all were finite.
  std::optional<Activation> summary(RangeMethod method) const;

 private:
  /// Includes zero.
  Range extremes() const;

  Histogram histogram_;
  std::vector<float> low_;
  std::vector<float> high_;
  std::vector<double> sums_;
  std::vector<double> squares_;
  double rows_ = 0;
  bool is_finite_ = true;
};

}  // namespace strop::calibration
