#pragma once

// The layers that int8 can serve, under names that depend on the model alone.

#include <string>
#include <vector>

#include "calibrate/calibration.h"
#include "graph/graph.h"

namespace strop::calibration {

struct WeightedLayer {
  std::string name;
  std::string source;
  Node* node = nullptr;
};

/// Layers that read one tensor, and so share its integers.
struct Siblings {
  std::vector<WeightedLayer> layers;

  Value* input() const { return layers.front().node->inputs[0]; }
};

/// A copy of an imported graph that computes in float32, and computes nothing twice. No tensor changes.
Graph working_copy(const Graph& imported);

/// In the order of their running. Those in subgraphs, and those that the model quantises itself, are left
/// out.
std::vector<Siblings> weighted_layers(const Graph& graph);

/// The tensor that became this one by Transposes and Reshapes.
const Value* before_rearranging(const Value* value);

/// Without the part that a ReLU or a clamp keeps the tensor from reaching.
Range narrowed_by_producer(Range range, const Value* value);

}  // namespace strop::calibration
