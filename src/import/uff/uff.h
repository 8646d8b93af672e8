#pragma once

#include <memory>
#include <string>
#include <vector>

#include "import/model.h"

namespace strop {

/// Parses a model in UFF, the format through which TensorRT read TensorFlow's graphs.
std::unique_ptr<Model> open_uff(const Bytes& content);

/// UFF's own operations, sorted. Any of TensorFlow's may occur too, with an underscore in front.
std::vector<std::string> uff_operators();

}  // namespace strop
