#pragma once

// The outer layer of an engine file: a header, a table, and aligned blobs with a checksum each.
// docs/engines.md gives the layout.

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <vector>

#include "base/file.h"

namespace strop {

/// Whether the file begins as Strop's engines do.
bool is_engine_file(const std::filesystem::path& path);
bool is_engine_content(std::span<const std::byte> content);

/// Fails if there is a file at `path` that is neither empty nor one of Strop's engines.
void require_replaceable_by_engine(const std::filesystem::path& path);

using ByteSpans = std::vector<std::span<const std::byte>>;

/// Gets a file's size and its pieces, in order. They last only for the call.
using PieceWriter = std::function<void(std::size_t size, const ByteSpans& pieces)>;

void write_container(const ByteSpans& blobs, const PieceWriter& write);

/// An engine file whose header and table are sound. No blob is touched until it is asked for.
class Container {
 public:
  /// The content is aligned to a cache line.
  explicit Container(Bytes content);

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
