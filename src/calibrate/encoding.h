#pragma once

// The arithmetic of quantising: what integers stand for an activation, and for the weights that meet it.

#include <cstdint>
#include <span>
#include <vector>

#include "calibrate/calibration.h"
#include "passes/channel_map.h"

namespace strop::calibration {

/// An activation x becomes the uint8 `round(x * gain / scale) + zero_point`.
struct Encoding {
  float scale = 1;
  std::uint8_t zero_point = 0;
  /// For each channel, or empty for ones. The weights make up for them.
  std::vector<float> gains;
};

/// Whether int8 can stand for these weights, and for this input to them.
bool is_encodable(const passes::ChannelMap& layer, const Activation& input);

/// Turns down channels that outweigh the others, where that takes much error out of the layers' results.
Encoding choose_encoding(std::span<const passes::ChannelMap> layers, const Activation& input);

struct EncodedWeights {
  Tensor levels;  ///< int8
  Tensor scales;  ///< for each output, in a shape that broadcasts over the levels
  /// For each output, what the rounding of the weights takes from its mean. Empty if that is unknown.
  std::vector<float> lost_means;
  /// See QuantizedLayer.
  double expected_error = 0;
};

EncodedWeights encode_weights(const passes::ChannelMap& layer, const Activation& input,
                              const Encoding& encoding);

}  // namespace strop::calibration
