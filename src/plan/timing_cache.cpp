#include "plan/timing_cache.h"

#include <algorithm>
#include <ostream>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "base/file.h"
#include "base/hash.h"

namespace strop {
namespace {

// The file is text: this heading and the fingerprint of the rest, and then a line "KEY TACTIC" a problem.
constexpr std::string_view kHeading = "strop timings 1 ";
constexpr std::size_t kMostWinners = 20'000;

/// Removes the text up to `delimiter`, and that too, and returns the former.
std::string_view take_until(std::string_view& text, char delimiter) {
  const std::string_view taken = text.substr(0, text.find(delimiter));
  text.remove_prefix(std::min(taken.size() + 1, text.size()));
  return taken;
}

/// The lines after the heading; nothing if they are damaged. Fails on another kind of file.
std::string read_lines(const std::filesystem::path& path) {
  std::error_code ignored;
  const Bytes file = std::filesystem::exists(path, ignored) ? read_file(path) : Bytes();
  std::string_view text = file.text();
  if (text.empty()) {
    return "";
  }
  require(text.starts_with(kHeading), "{} is not one of Strop's timing caches; name another file",
          path.string());
  const std::string_view expected = take_until(text, '\n').substr(kHeading.size());
  return fingerprint(text) == expected ? std::string(text) : "";
}

}  // namespace

void TimingCache::read(const std::filesystem::path& path) {
  const std::string content = read_lines(path);
  for (std::string_view lines = content; !lines.empty();) {
    std::string_view line = take_until(lines, '\n');
    const std::string_view key = take_until(line, ' ');
    insert({std::string(key), std::string(line)});
  }
}

void TimingCache::update(const std::filesystem::path& path) const {
  TimingCache merged;
  merged.read(path);
  for (const Winner& winner : winners_) {
    merged.insert(winner);
  }
  std::string lines;
  for (std::size_t at = merged.size() - std::min(merged.size(), kMostWinners); at < merged.size(); ++at) {
    lines += fmt::format("{} {}\n", merged.winners_[at].key, merged.winners_[at].tactic);
  }
  write_file(path, [&](std::ostream& out) { out << kHeading << fingerprint(lines) << '\n' << lines; });
}

std::optional<std::string> TimingCache::find(const std::string& key) const {
  const auto found = positions_.find(key);
  return found == positions_.end() ? std::nullopt : std::optional(winners_[found->second].tactic);
}

void TimingCache::insert(Winner winner) {
  const auto [position, is_new] = positions_.try_emplace(winner.key, winners_.size());
  if (is_new) {
    winners_.push_back(std::move(winner));
  } else {
    winners_[position->second] = std::move(winner);
  }
}

}  // namespace strop
