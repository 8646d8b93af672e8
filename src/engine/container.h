#pragma once

// The outer layer of an engine file: a header, a table, and aligned blobs with a checksum each.
// docs/engines.md gives the layout.

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <vector>

#include "base/file.h"

namespace strop {

/// Whether the file begins as Strop's engines do.
bool is_engine_file(const std::filesystem::path& path);

/// Fails if there is a file at `path` that is neither empty nor one of Strop's engines.
void require_replaceable_by_engine(const std::filesystem::path& path);

/// Fails, and writes nothing, if the file would have more than `most_bytes`.
void write_container(const std::filesystem::path& path, std::span<const std::span<const std::byte>> blobs,
                     std::size_t most_bytes);

/// A mapped engine file whose header and table are sound. No blob is touched until it is asked for.
class Container {
 public:
  explicit Container(const std::filesystem::path& path);

  std::uint64_t format() const { return format_; }
  std::size_t blob_count() const { return table_.size(); }

  /// Aligned to a cache line, and not checked.
  Bytes blob(std::uint64_t index) const;

  /// Reads the blob, and fails if it is not as it was written.
  void check(std::uint64_t index) const;

  struct Entry {
    std::uint64_t offset = 0;
    std::uint64_t size = 0;
    std::uint64_t checksum = 0;
  };

 private:
  Bytes file_;
  std::uint64_t format_ = 0;
  std::vector<Entry> table_;
};

}  // namespace strop
