#include "calibrate/encoding.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>

namespace strop::calibration {
namespace {

using passes::ChannelMap;

constexpr float kActivationSteps = 255;
constexpr float kLargestWeight = 127;

/// A product of two such scales is still a normal float.
constexpr float kSmallestScale = 0x1p-60F;

double square(double number) {
  return number * number;
}

/// The variance of rounding to multiples of `step`.
double rounding_noise(double step) {
  return square(step) / 12;
}

float scale_of(Range range) {
  return range.high / kActivationSteps - range.low / kActivationSteps;
}

Encoding spanning(Range range, std::vector<float> gains = {}) {
  const float scale = scale_of(range);
  return {scale, static_cast<std::uint8_t>(std::lround(-range.low / scale)), std::move(gains)};
}

/// All ones where there are no numbers.
std::vector<float> reciprocals(const std::vector<float>& numbers, std::int64_t count) {
  std::vector<float> results(static_cast<std::size_t>(count), 1);
  std::ranges::transform(numbers, results.begin(), [](float number) { return 1 / number; });
  return results;
}

/// `inverses` make up for the gains of the input's channels.
std::vector<float> weight_scales(const ChannelMap& layer, const std::vector<float>& inverses) {
  std::vector<float> scales(static_cast<std::size_t>(layer.outputs()));
  layer.for_each_weight([&](float weight, std::int64_t input, std::int64_t output) {
    scales[output] = std::max(scales[output], std::abs(weight * inverses[input]));
  });
  for (float& scale : scales) {
    scale = std::max(scale / kLargestWeight, kSmallestScale);
  }
  return scales;
}

/// Predicts the error of a layer's result, as if channels varied independently and roundings were random.
class ErrorModel {
 public:
  ErrorModel(const ChannelMap& layer, const ChannelStatistics& channels)
      : layer_(layer), channels_(channels), energies_(channels.mean.size()) {
    layer.for_each_weight([&](float weight, std::int64_t input, std::int64_t /*output*/) {
      energies_[input] += square(weight);
    });
  }

  /// The variance of the error over that of the result. `scales` are the weights'.
  double noise_share(const Encoding& encoding, const std::vector<float>& scales) const {
    const std::size_t group_inputs = energies_.size() / layer_.groups();
    const std::size_t group_outputs = scales.size() / layer_.groups();
    const double taps =
        static_cast<double>(layer_.weights().size()) / static_cast<double>(group_inputs * scales.size());
    std::vector<double> weight_noises(layer_.groups());
    for (std::size_t output = 0; output < scales.size(); ++output) {
      weight_noises[output / group_outputs] += taps * rounding_noise(scales[output]);
    }
    double signal = 0;
    double noise = 0;
    for (std::size_t input = 0; input < energies_.size(); ++input) {
      const double gain = encoding.gains.empty() ? 1 : encoding.gains[input];
      const double variance = square(channels_.deviation[input]);
      // A channel that always rounds to zero loses no more than all of itself.
      const double power = variance + square(channels_.mean[input]);
      signal += energies_[input] * variance;
      noise += energies_[input] * std::min(rounding_noise(encoding.scale / gain), power);
      noise += weight_noises[input / group_inputs] * variance * square(gain);
    }
    return signal > 0 ? noise / signal : 0;
  }

  double noise_share(const Encoding& encoding) const {
    return noise_share(encoding, weight_scales(layer_, reciprocals(encoding.gains, layer_.inputs())));
  }

 private:
  const ChannelMap& layer_;
  const ChannelStatistics& channels_;
  std::vector<double> energies_;  ///< the sum of the squares of each input's weights
};

/// Brings the channels that are wider than most towards the others, all the way at a strength of 1.
///
/// It goes by their usual peaks, not their extremes. A channel that few inputs excite may have been excited
/// by a sample or not, so all such channels keep one gain, and thereby the range that any of them reached.
Encoding equalized(const ChannelStatistics& channels, float strength) {
  constexpr double kOrdinaryShare = 0.85;
  const std::vector<float>& widths = channels.peak;
  std::vector<float> sorted = widths;
  std::ranges::sort(sorted);
  const auto live = std::upper_bound(sorted.begin(), sorted.end() - 1, 0.0F);
  const auto place =
      static_cast<std::ptrdiff_t>(kOrdinaryShare * static_cast<double>(sorted.end() - 1 - live));
  const float ordinary = std::max(live[place], kSmallestScale);

  std::vector<float> gains;
  Range range;
  for (std::size_t channel = 0; channel < widths.size(); ++channel) {
    const float gain = std::pow(ordinary / std::max(widths[channel], ordinary), strength);
    gains.push_back(std::max(gain, kSmallestScale));
    range.low = std::min(range.low, channels.low[channel] * gains.back());
    range.high = std::max(range.high, channels.high[channel] * gains.back());
  }
  range.high = std::max(range.high, kSmallestScale * kActivationSteps);
  return spanning(range, std::move(gains));
}

/// Rounds weights that are given in steps, and uses them up. Each tap of a window makes up for a share of
/// the errors of those before it and above it, so that errors cancel where neighbouring pixels are alike.
Tensor round_with_feedback(const Tensor& steps, float share) {
  const Shape& shape = steps.shape();
  const auto size_from_end = [&](std::size_t axis) { return axis < shape.size() ? shape.rbegin()[axis] : 1; };
  const std::int64_t plane = size_from_end(0) * size_from_end(1);
  const std::int64_t width = size_from_end(2);
  const std::int64_t height = size_from_end(3);

  Tensor levels(DType::i8, shape);
  for (std::int64_t tap = 0; tap < steps.size() / plane; ++tap) {
    float* const weights = steps.values<float>().data() + tap * plane;
    std::int8_t* const rounded = levels.values<std::int8_t>().data() + tap * plane;
    for (std::int64_t i = 0; i < plane; ++i) {
      const float weight = std::min(std::max(weights[i], -kLargestWeight), kLargestWeight);
      rounded[i] = static_cast<std::int8_t>(weight + std::copysign(0.5F, weight));
    }
    const auto pass_on = [&](std::int64_t taps_ahead, float factor) {
      for (std::int64_t i = 0; i < plane; ++i) {
        weights[taps_ahead * plane + i] += factor * (weights[i] - static_cast<float>(rounded[i]));
      }
    };
    const bool has_right = (tap + 1) % width != 0;
    const bool has_below = (tap / width + 1) % height != 0;
    if (has_right) {
      pass_on(1, share);
    }
    if (has_below) {
      pass_on(width, share);
    }
    if (has_right && has_below) {
      pass_on(width + 1, -share * share);
    }
  }
  return levels;
}

/// A share equal to the correlation leaves the least error in the layer's own result. A larger one moves
/// error to fine detail, which later layers average away.
float feedback_share(float correlation) {
  constexpr float kMostShare = 0.9F;
  return std::min(std::sqrt(std::max(correlation, 0.0F)), kMostShare);
}

}  // namespace

bool is_encodable(const ChannelMap& layer, const Activation& input) {
  // Above this, a weight that makes up for a gain could overflow.
  constexpr float kLargest = 1 / kSmallestScale;
  const float scale = scale_of(input.range);
  return scale >= kSmallestScale && scale <= kLargest &&
         std::ranges::all_of(layer.weights().values<const float>(),
                             [](float weight) { return std::abs(weight) <= kLargest; });
}

Encoding choose_encoding(std::span<const ChannelMap> layers, const Activation& input) {
  constexpr std::array<float, 4> kStrengths = {0.25F, 0.5F, 0.75F, 0.875F};
  // Gains cost a multiplication, and give up the range that the method chose for the channels' extremes.
  constexpr double kHarmlessNoise = 1e-4;
  constexpr double kWorthwhileShare = 0.5;

  Encoding best = spanning(input.range);
  if (input.channels.mean.empty()) {
    return best;
  }
  std::vector<ErrorModel> models;
  for (const ChannelMap& layer : layers) {
    models.emplace_back(layer, input.channels);
  }
  const auto mean_noise = [&](const Encoding& encoding) {
    double sum = 0;
    for (const ErrorModel& model : models) {
      sum += model.noise_share(encoding);
    }
    return sum / static_cast<double>(models.size());
  };
  const double plain_noise = mean_noise(best);
  if (plain_noise <= kHarmlessNoise) {
    return best;
  }
  double least = plain_noise * kWorthwhileShare;
  for (const float strength : kStrengths) {
    Encoding candidate = equalized(input.channels, strength);
    if (const double noise = mean_noise(candidate); noise < least) {
      least = noise;
      best = std::move(candidate);
    }
  }
  return best;
}

EncodedWeights encode_weights(const ChannelMap& layer, const Activation& input, const Encoding& encoding) {
  const std::vector<float> inverses = reciprocals(encoding.gains, layer.inputs());
  const std::vector<float> scales = weight_scales(layer, inverses);
  const std::vector<float> steps_per_unit = reciprocals(scales, layer.outputs());
  EncodedWeights encoded = {.levels = round_with_feedback(layer.scaled(inverses, steps_per_unit),
                                                          feedback_share(input.correlation)),
                            .scales = Tensor::of(layer.shape_by_output(), scales)};

  const std::vector<float>& means = input.channels.mean;
  if (means.empty()) {
    return encoded;
  }
  encoded.lost_means.resize(scales.size());
  const std::int8_t* level = encoded.levels.values<const std::int8_t>().data();
  layer.for_each_weight([&](float weight, std::int64_t channel, std::int64_t output) {
    const float rounded = static_cast<float>(*level++) * scales[output] / inverses[channel];
    encoded.lost_means[output] += (weight - rounded) * means[channel];
  });
  encoded.expected_error = std::sqrt(ErrorModel(layer, input.channels).noise_share(encoding, scales));
  return encoded;
}

}  // namespace strop::calibration
