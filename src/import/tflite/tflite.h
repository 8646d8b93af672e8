#pragma once

#include <memory>
#include <string>
#include <vector>

#include "import/model.h"

namespace strop {

/// Parses a TFLite model, whose weights stay where they are in `content`.
std::unique_ptr<Model> open_tflite(Bytes content);

/// The supported built-in and custom operators, sorted. Flex operators are TensorFlow's, and are not listed.
std::vector<std::string> tflite_operators();

}  // namespace strop
