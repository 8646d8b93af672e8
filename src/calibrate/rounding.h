#pragma once

// Where an activation is rounded to bytes. The aim is that the layer which gives it writes nothing else.

#include <span>

#include "calibrate/encoding.h"
#include "graph/graph.h"

namespace strop::calibration {

/// Returns the input of `layers`, times its gains, after a Quantize and a Dequantize.
///
/// The Quantize goes before whatever merely moved or picked the elements. Where convolutions share their
/// input with a residual sum or the like, that is rebuilt to read the same bytes.
Value* round_input(Graph& graph, std::span<Node* const> layers, const Encoding& encoding);

}  // namespace strop::calibration
