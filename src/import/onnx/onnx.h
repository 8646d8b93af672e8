#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "import/model.h"

namespace strop {

/// Parses an ONNX model. External data is read from beside `path`, unless `external` has it.
std::unique_ptr<Model> open_onnx(const Bytes& content, const std::filesystem::path& path,
                                 const std::vector<Bytes>& external = {});

/// The supported operators, sorted. Those outside the standard domain have their domain and a dot in front.
std::vector<std::string> onnx_operators();

}  // namespace strop
