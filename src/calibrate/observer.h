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
  void add_extremes(std::span<const float> values);
  void add_moments(std::span<const float> values);

  /// Includes zero.
  Range extremes() const;

  std::size_t channels_ = 0;
  double tensors_ = 0;
  double rows_ = 0;
  bool is_finite_ = true;
  Histogram histogram_;
  std::vector<float> low_;
  std::vector<float> high_;
  // Sums, for each channel.
  std::vector<double> peaks_;
  std::vector<double> values_;
  std::vector<double> squares_;
  std::vector<double> square_steps_;  ///< from one row to the next
};

}  // namespace strop::calibration
