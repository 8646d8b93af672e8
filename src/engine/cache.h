#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <vector>

namespace strop {

/// The folder where a user's engines and timings are kept. Strop knows its own entries by their names, and
/// touches nothing else there. Any number of processes may use it at once.
class Cache {
 public:
  struct Entry {
    std::filesystem::path path;
    std::size_t bytes = 0;
    std::filesystem::file_time_type last_used;
  };

  /// A folder of the user's own within STROP_CACHE_DIR, or else $XDG_CACHE_HOME/strop or ~/.cache/strop,
  /// which holds at most STROP_CACHE_MB megabytes.
  static Cache of_user();

  Cache(std::filesystem::path folder, std::size_t limit) : folder_(std::move(folder)), limit_(limit) {}

  const std::filesystem::path& folder() const { return folder_; }
  std::size_t limit() const { return limit_; }

  /// Makes the folder. Fails if that cannot be done, or if another user could put files in it.
  void open() const;

  /// `key` is a fingerprint.
  std::filesystem::path engine_path(const std::string& key) const;
  std::filesystem::path timings_path(const std::string& key) const;

  static void mark_used(const std::filesystem::path& path);

  /// The most recently used first.
  std::vector<Entry> entries() const;

  /// What the entry holds, in a few words.
  static std::string describe(const Entry& entry);

  /// Removes the least recently used entries until the rest fit the limit.
  void trim() const;

  /// Removes every entry, and gives their size.
  std::size_t clear() const;

 private:
  std::filesystem::path folder_;
  std::size_t limit_;
};

}  // namespace strop
