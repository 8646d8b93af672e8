#pragma once

#include <filesystem>

namespace strop {

/// A place beside a file in which to write its next content. A draft that is not published is removed.
class DraftFile {
 public:
  explicit DraftFile(std::filesystem::path destination);
  DraftFile(const DraftFile&) = delete;
  DraftFile& operator=(const DraftFile&) = delete;
  ~DraftFile();

  const std::filesystem::path& path() const { return path_; }

  /// Replaces the destination in one step.
  void publish() const;

 private:
  std::filesystem::path destination_;
  std::filesystem::path path_;
};

}  // namespace strop
