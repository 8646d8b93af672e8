#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>

namespace strop {

enum class Format : std::uint8_t { onnx, tflite, graph_def, uff };

/// The format of a model file, judged by how it begins, so a damaged file still reaches its own importer.
/// Anything else gets an Error that says what it is and what to do with it.
Format detect_format(std::string_view content);

/// Says what kind of folder was given in place of a model file.
[[noreturn]] void refuse_folder(const std::filesystem::path& folder);

}  // namespace strop
