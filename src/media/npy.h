#pragma once

// NumPy's .npy files.

#include <filesystem>
#include <string_view>

#include "base/file.h"
#include "strop/tensor.h"

namespace strop {

/// Whether a file starts as a .npy file does.
bool is_npy(std::string_view content);

/// Reads an array of numbers or booleans in either byte order, row-major or column-major.
Tensor read_npy(const std::filesystem::path& path);

/// As `read_npy`, from a file's content, whose memory the result may share.
Tensor parse_npy(const Bytes& file);

/// Writes bfloat16, which the format lacks, as float32.
void write_npy(const std::filesystem::path& path, const Tensor& tensor);

}  // namespace strop
