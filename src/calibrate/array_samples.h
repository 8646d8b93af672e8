#pragma once

#include <span>
#include <vector>

#include "calibrate/samples.h"

namespace strop {

/// The samples in one array for each input. An array may be one sample, with or without the batch axis; or
/// many along a new first axis; or many along the batch axis, which are dealt into batches. An array that is
/// one sample goes with every sample of the others. Floats take the input's precision, as integers its width.
///
/// Fails at once on an array that does not fit its input.
SampleStream samples_in(std::span<const Tensor> arrays, std::span<const TensorInfo> inputs);

}  // namespace strop
