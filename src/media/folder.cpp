#include "media/folder.h"

#include <algorithm>

#include "base/error.h"

namespace strop {

std::vector<std::filesystem::path> files_below(const std::filesystem::path& folder,
                                               bool (*is_wanted)(const std::filesystem::path&)) {
  std::vector<std::filesystem::path> found;
  std::error_code error;
  std::filesystem::recursive_directory_iterator entry(folder, error);
  for (; !error && entry != end(entry); entry.increment(error)) {
    std::error_code ignored;
    if (entry->path().filename().native().starts_with('.')) {
      entry.disable_recursion_pending();
    } else if (is_wanted(entry->path()) && !entry->is_directory(ignored)) {
      found.push_back(entry->path());
    }
  }
  require(!error, "cannot list all of {}: {}", folder.string(), error.message());
  std::ranges::sort(found);
  return found;
}

}  // namespace strop
