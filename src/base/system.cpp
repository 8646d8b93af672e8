#include "base/system.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <fstream>

#include "base/error.h"
#include "base/text.h"

namespace strop {

std::string_view environment(const char* name) {
  const char* const value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::optional<std::size_t> megabytes_in_environment(const char* name) {
  const std::string_view text = environment(name);
  if (text.empty()) {
    return std::nullopt;
  }
  if (const std::optional<std::uint32_t> megabytes = number_in<std::uint32_t>(text)) {
    return std::size_t{*megabytes} * 1'000'000;
  }
  fail("{} is '{}', not a whole number", name, text);
}

std::string line_after(const std::filesystem::path& path, std::string_view prefix) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with(prefix)) {
      return line.substr(prefix.size());
    }
  }
  return {};
}

std::vector<std::filesystem::path> cgroup_folders(std::string_view controller) {
  const std::filesystem::path mount = "/sys/fs/cgroup";
  std::vector<std::filesystem::path> folders;
  std::ifstream memberships("/proc/self/cgroup");
  // Each line is "number:controllers:path". Version 2 has one hierarchy, which names no controller.
  for (std::string line; std::getline(memberships, line);) {
    const std::vector<std::string_view> fields = split(line, ':');
    if (fields.size() < 3 ||
        (!fields[1].empty() && std::ranges::count(split(fields[1], ','), controller) == 0)) {
      continue;
    }
    folders.push_back(mount / fields[1]);
    const std::filesystem::path group = line.substr(fields[0].size() + fields[1].size() + 2);
    for (const std::filesystem::path& step : group.relative_path()) {
      folders.push_back(folders.back() / step);
    }
  }
  return folders;
}

std::size_t usable_memory() {
  auto bytes = static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  for (const std::filesystem::path& folder : cgroup_folders("memory")) {
    for (const char* name : {"memory.max", "memory.limit_in_bytes"}) {
      bytes = std::min(bytes, number_in<std::size_t>(line_after(folder / name, "")).value_or(bytes));
    }
  }
  for (const auto resource : {RLIMIT_AS, RLIMIT_DATA}) {
    rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(resource, &limit);
    bytes = std::min<std::size_t>(bytes, limit.rlim_cur);
  }
  return bytes;
}

}  // namespace strop
