#pragma once

#include <set>
#include <string>
#include <vector>

#include "calibrate/calibration.h"

namespace strop {

/// A convolution or product with constant weights, which int8 could serve.
struct QuantizedLayer {
  /// Its key in a calibration and in `left_out`. This is `source`, with "#2" and so on after a repeated one.
  std::string name;
  /// The model's node, which the `sources` of the optimised node still name.
  std::string source;
  /// False if it was left out, has no range, or would gain nothing.
  bool in_int8 = false;
  /// Whether channels that outweighed the others were turned down, and their weights up.
  bool equalized = false;
  /// With a guess for each open size.
  double multiply_adds = 0;
  /// The error that int8 is expected to give the layer's own result, relative to that result. It ranks
  /// suspects, and is 0 where the calibration cannot tell.
  double expected_error = 0;
};

struct Quantized {
  /// Still to be optimised. Its ports are the model's.
  Graph graph;
  /// In the order of their running.
  std::vector<QuantizedLayer> layers;
};

/// A copy of the graph in which each layer, but those left out, reads its activation through a Quantize and
/// a Dequantize of one scale, and its weights from int8 with a scale for each output channel.
Quantized quantize(const Graph& imported, const Calibration& calibration,
                   const std::set<std::string>& left_out = {});

}  // namespace strop
