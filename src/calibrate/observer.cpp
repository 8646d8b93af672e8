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
  channels_ = static_cast<std::size_t>(tensor.shape().back());
  ++tensors_;
  add_moments(values);
  is_finite_ = std::ranges::all_of(values_, [](double sum) { return std::isfinite(sum); });
  if (is_finite_) {
    add_extremes(values);
    const Range range = extremes();
    histogram_.add(values, std::max(-range.low, range.high));
  }
}

void Observer::add_moments(std::span<const float> values) {
  values_.resize(channels_);
  squares_.resize(channels_);
  square_steps_.resize(channels_);
  const float* previous = values.data();
  for (std::size_t row = 0; row < values.size(); row += channels_, ++rows_) {
    for (std::size_t channel = 0; channel < channels_; ++channel) {
      const double value = values[row + channel];
      const double step = value - previous[channel];
      values_[channel] += value;
      squares_[channel] += value * value;
      square_steps_[channel] += step * step;
    }
    previous = &values[row];
  }
}

void Observer::add_extremes(std::span<const float> values) {
  std::vector<float> low(values.data(), values.data() + channels_);
  std::vector<float> high = low;
  for (std::size_t row = 0; row < values.size(); row += channels_) {
    for (std::size_t channel = 0; channel < channels_; ++channel) {
      const float value = values[row + channel];
      low[channel] = value < low[channel] ? value : low[channel];
      high[channel] = value > high[channel] ? value : high[channel];
    }
  }
  low_.resize(channels_, std::numeric_limits<float>::max());
  high_.resize(channels_, std::numeric_limits<float>::lowest());
  peaks_.resize(channels_);
  for (std::size_t channel = 0; channel < channels_; ++channel) {
    low_[channel] = std::min(low_[channel], low[channel]);
    high_[channel] = std::max(high_[channel], high[channel]);
    peaks_[channel] += std::max(-low[channel], high[channel]);
  }
}

std::optional<Activation> Observer::summary(RangeMethod method) const {
  if (tensors_ == 0 || !is_finite_) {
    return std::nullopt;
  }
  Activation activation = {.range = histogram_.choose(method, extremes()),
                           .correlation = 0,
                           .channels = {.low = low_, .high = high_}};
  double variances = 0;
  double square_steps = 0;
  for (std::size_t channel = 0; channel < channels_; ++channel) {
    const double mean = values_[channel] / rows_;
    const double variance = std::max(squares_[channel] / rows_ - mean * mean, 0.0);
    activation.channels.mean.push_back(static_cast<float>(mean));
    activation.channels.deviation.push_back(static_cast<float>(std::sqrt(variance)));
    activation.channels.peak.push_back(static_cast<float>(peaks_[channel] / tensors_));
    variances += variance;
    square_steps += square_steps_[channel];
  }
  // The mean square step between neighbours is twice the variance, less twice their covariance.
  if (const double steps = rows_ - tensors_; steps > 0 && variances > 0) {
    activation.correlation = static_cast<float>(std::max(1 - square_steps / steps / (2 * variances), -1.0));
  }
  return activation;
}

Range Observer::extremes() const {
  return {std::min(0.0F, std::ranges::min(low_)), std::max(0.0F, std::ranges::max(high_))};
}

}  // namespace strop::calibration
