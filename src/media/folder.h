#pragma once

#include <filesystem>
#include <vector>

namespace strop {

/// The wanted files anywhere below a folder, in order of name. Hidden files and folders are left out.
std::vector<std::filesystem::path> files_below(const std::filesystem::path& folder,
                                               bool (*is_wanted)(const std::filesystem::path&));

}  // namespace strop
