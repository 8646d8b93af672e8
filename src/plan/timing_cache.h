#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

namespace strop {

/// Which candidate won each problem that has been timed, in any model. A key is a fingerprint of the
/// problem, the candidates and Strop's build, so files from many machines and releases may be merged.
class TimingCache {
 public:
  struct Winner {
    std::string key;
    std::string tactic;
  };

  /// Adds what a file holds. One that is missing, empty or damaged holds nothing; fails on a foreign one.
  void read(const std::filesystem::path& path);

  /// Replaces the file with this and with all that it holds by now, which other processes may have added,
  /// up to a bound that keeps the newest. Fails rather than replace a file that is not a timing cache.
  void update(const std::filesystem::path& path) const;

  std::optional<std::string> find(const std::string& key) const;
  void insert(Winner winner);

  std::size_t size() const { return winners_.size(); }

 private:
  std::vector<Winner> winners_;  ///< oldest first
  std::unordered_map<std::string, std::size_t> positions_;
};

}  // namespace strop
