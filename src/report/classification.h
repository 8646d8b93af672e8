#pragma once

#include <span>
#include <string>

#include "classify/classifier.h"

namespace strop {

/// The file's name, and a line for each prediction.
std::string format_classification(const Classification& classification);

/// An object with "model", "preprocessing" and "pictures".
std::string to_json(const std::string& model, const Recipe& recipe, std::span<const Classification> pictures);

/// A line for each thing that the command line stores in an engine.
std::string format_metadata(const Metadata& metadata);

}  // namespace strop
