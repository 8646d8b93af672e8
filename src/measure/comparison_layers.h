#pragma once

// The inside of a comparison. Each network runs once more, with the result of every layer as an output.

#include <vector>

#include "measure/comparison.h"

namespace strop {

/// Adds a result and its reference to what `total` has seen, and brings its error up to date.
void add_difference(const Tensor& result, const Tensor& reference, Difference& total);

/// Our layers that have a counterpart among theirs: one of the same shape, from the same nodes of the model.
std::vector<Difference> compare_layers(const Network& ours, const Sample& our_inputs, const Network& theirs,
                                       const Sample& their_inputs);

/// With nothing to compare with, only the layers whose results are not all finite.
std::vector<Difference> inspect_layers(const Network& network, const Sample& inputs);

}  // namespace strop
