#include "engine/cache.h"

#include <fnmatch.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <string_view>

#include "base/error.h"
#include "base/system.h"
#include "engine/engine_file.h"

namespace strop {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kDefaultCacheBytes = 4'000'000'000;

fs::path cache_root() {
  if (fs::path chosen = environment("STROP_CACHE_DIR"); !chosen.empty()) {
    return chosen;
  }
  if (const fs::path caches = environment("XDG_CACHE_HOME"); caches.is_absolute()) {
    return caches / "strop";
  }
  const fs::path home = environment("HOME");
  require(!home.empty(), "there is no cache folder, since neither STROP_CACHE_DIR nor HOME is set");
  return home / ".cache" / "strop";
}

/// An entry, or what a process that was killed had written of one.
bool is_entry_name(const fs::path& path) {
  const auto hex_digits = [](int count) {
    std::string pattern;
    for (int digit = 0; digit < count; ++digit) {
      pattern += "[0-9a-f]";
    }
    return pattern;
  };
  static const std::string pattern =
      fmt::format("strop-{}.@(engine|timings)?(.{}.partial)", hex_digits(32), hex_digits(8));
  return fnmatch(pattern.c_str(), path.filename().c_str(), FNM_EXTMATCH) == 0;
}

}  // namespace

Cache Cache::of_user() {
  return {cache_root() / fmt::format("user-{}", geteuid()),
          megabytes_in_environment("STROP_CACHE_MB").value_or(kDefaultCacheBytes)};
}

void Cache::open() const {
  std::error_code ignored;
  fs::create_directories(folder_.parent_path(), ignored);
  struct stat status = {};
  if ((mkdir(folder_.c_str(), S_IRWXU) != 0 && errno != EEXIST) || lstat(folder_.c_str(), &status) != 0) {
    const std::string reason = std::generic_category().message(errno);
    fail("cannot make {}: {}", folder_.string(), reason);
  }
  require(
      S_ISDIR(status.st_mode) && status.st_uid == geteuid() && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0,
      "{} is not a folder that only this user can write to", folder_.string());
}

fs::path Cache::engine_path(const std::string& key) const {
  return folder_ / fmt::format("strop-{}.engine", key);
}

fs::path Cache::timings_path(const std::string& key) const {
  return folder_ / fmt::format("strop-{}.timings", key);
}

void Cache::mark_used(const fs::path& path) {
  std::error_code ignored;
  fs::last_write_time(path, fs::file_time_type::clock::now(), ignored);
}

std::vector<Cache::Entry> Cache::entries() const {
  std::vector<Entry> found;
  std::error_code error;
  for (fs::directory_iterator file(folder_, error); file != fs::directory_iterator(); file.increment(error)) {
    // Another process may remove the file at any moment.
    std::error_code gone;
    if (is_entry_name(file->path()) && fs::is_regular_file(file->symlink_status(gone))) {
      const std::size_t bytes = file->file_size(gone);
      found.push_back({file->path(), gone ? 0 : bytes, file->last_write_time(gone)});
    }
  }
  std::ranges::sort(found, std::greater(), &Entry::last_used);
  return found;
}

std::string Cache::describe(const Entry& entry) {
  if (entry.path.extension() != ".engine") {
    return entry.path.extension() == ".timings" ? "timings" : "an unfinished write";
  }
  try {
    return "the engine of " + read_origin(entry.path).name;
  } catch (const Error&) {
    return "a damaged engine";
  }
}

void Cache::trim() const {
  std::size_t bytes = 0;
  for (const Entry& entry : entries()) {
    bytes += entry.bytes;
    if (bytes > limit_) {
      std::error_code ignored;
      fs::remove(entry.path, ignored);
    }
  }
}

std::size_t Cache::clear() const {
  std::size_t bytes = 0;
  for (const Entry& entry : entries()) {
    std::error_code error;
    bytes += fs::remove(entry.path, error) ? entry.bytes : 0;
    require(!error, "cannot remove {}: {}", entry.path.string(), error.message());
  }
  return bytes;
}

}  // namespace strop
