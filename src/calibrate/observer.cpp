#include "calibrate/observer.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace strop::calibration {

void Observer::observe(const Tensor& tensor) {
  if (tensor.size() == 0 || !is_finite_) {
    return;
  }
  const std::span<const float> values = tensor.values<const float>();
  const auto channels = static_cast<std::size_t>(tensor.shape().back());
  low_.resize(channels, std::numeric_limits<float>::max());
  high_.resize(channels, std::numeric_limits<float>::lowest());
  sums_.resize(channels);
  squares_.resize(channels);
  for (std::size_t row = 0; row < values.size(); row += channels, ++rows_) {
    for (std::size_t channel = 0; channel < channels; ++channel) {
      const float value = values[row + channel];
      low_[channel] = std::min(low_[channel], value);
      high_[channel] = std::max(high_[channel], value);
      sums_[channel] += value;
      squares_[channel] += static_cast<double>(value) * value;
    }
  }
  is_finite_ = std::ranges::all_of(sums_, [](double sum) { return std::isfinite(sum); });
  if (is_finite_) {
    const Range range = extremes();
    histogram_.add(values, std::max(-range.low, range.high));
  }
}

std::optional<Activation> Observer::summary(RangeMethod method) const {
  if (rows_ == 0 || !is_finite_) {
    return std::nullopt;
  }
  ChannelStatistics channels = {.low = low_, .high = high_, .mean = {}, .deviation = {}};
  for (std::size_t channel = 0; channel < sums_.size(); ++channel) {
    const double mean = sums_[channel] / rows_;
    const double variance = std::max(squares_[channel] / rows_ - mean * mean, 0.0);
    channels.mean.push_back(static_cast<float>(mean));
    channels.deviation.push_back(static_cast<float>(std::sqrt(variance)));
  }
  return Activation{histogram_.choose(method, extremes()), std::move(channels)};
}

Range Observer::extremes() const {
  return {std::min(0.0F, std::ranges::min(low_)), std::max(0.0F, std::ranges::max(high_))};
}

}  // namespace strop::calibration
