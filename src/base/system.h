#pragma once

// What Linux and the environment grant this process.

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace strop {

/// Empty where the variable is not set.
std::string_view environment(const char* name);

/// The variable's megabytes as bytes; nothing where it is not set. Fails unless it is a whole number.
std::optional<std::size_t> megabytes_in_environment(const char* name);

/// The rest of the first line of a file that starts with `prefix`; empty where there is none.
std::string line_after(const std::filesystem::path& path, std::string_view prefix);

/// The folders of this process's cgroup and of those above it, where a controller such as "memory" keeps its
/// files in either version of cgroups. Not all of them exist.
std::vector<std::filesystem::path> cgroup_folders(std::string_view controller);

/// The least of the machine's memory, the cgroup's limit, and the limits on address space and data.
std::size_t usable_memory();

}  // namespace strop
