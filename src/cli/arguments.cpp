#include "cli/arguments.h"

#include <fmt/core.h>

#include <filesystem>
#include <string_view>

namespace strop::cli {

Shape parse_shape(std::string_view text) {
  if (text == "scalar") {
    return {};
  }
  Shape shape;
  for (const std::string_view part : split(text, 'x')) {
    const std::optional<std::int64_t> size = part == "?" ? kAnySize : number_in<std::int64_t>(part);
    if (!size || *size < kAnySize) {
      throw UsageError(fmt::format("'{}' is not a shape such as 1x3x224x224, ?x128 or scalar", text));
    }
    shape.push_back(*size);
  }
  return shape;
}

void add_shape(const std::string& text, Options& options) {
  const std::size_t equals = text.rfind('=');
  const std::vector<std::string_view> shapes = split(std::string_view(text).substr(equals + 1), ':');
  if (equals == std::string::npos || (shapes.size() != 1 && shapes.size() != 3)) {
    throw UsageError(fmt::format("--shape takes NAME=1x3x224x224 or NAME=MIN:OPT:MAX, not '{}'", text));
  }
  const std::string name = text.substr(0, equals);
  if (shapes.size() == 1) {
    options.shapes[name] = parse_shape(shapes[0]);
  } else {
    options.ranges[name] = {parse_shape(shapes[0]), parse_shape(shapes[1]), parse_shape(shapes[2])};
  }
}

LayerPrecision parse_layer_precision(const std::string& text) {
  const std::size_t equals = text.rfind('=');
  if (equals == std::string::npos) {
    throw UsageError(fmt::format("--layer-precision takes NAME=PRECISION, not '{}'", text));
  }
  return {text.substr(0, equals), text.substr(equals + 1)};
}

InputFile parse_input(const std::string& text) {
  const std::size_t equals = text.find('=');
  std::error_code ignored;
  if (equals == std::string::npos || std::filesystem::exists(text, ignored)) {
    return {.path = text};
  }
  return {.name = text.substr(0, equals), .path = text.substr(equals + 1)};
}

}  // namespace strop::cli
