#pragma once

// TensorRT's calibration cache: a header, and then a line for each of the model's tensors with its name and
// the bits of its scale in hexadecimal.

#include <string_view>

#include "calibrate/calibration.h"
#include "import/model.h"

namespace strop::calibration {

bool is_tensorrt_cache(std::string_view text);

/// The cache does not say which model it is for, so this fails unless the names agree, by and large.
Calibration parse_tensorrt_cache(std::string_view text, const Model& model, ImportRequest request);

}  // namespace strop::calibration
