#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <iosfwd>
#include <memory>
#include <span>
#include <string_view>

namespace strop {

/// Read-only bytes, and what keeps them alive.
struct Bytes {
  std::span<const std::byte> span;
  std::shared_ptr<const void> owner;

  std::string_view text() const { return {reinterpret_cast<const char*>(span.data()), span.size()}; }
};

/// A private copy of a file, which later writes to the file cannot disturb.
Bytes read_file(const std::filesystem::path& path);

/// A file mapped into memory. For files that are only ever replaced by rename.
Bytes map_file(const std::filesystem::path& path);

/// Writes beside `path` and then renames, so that `path` holds the old content or all of the new.
void write_file(const std::filesystem::path& path, const std::function<void(std::ostream&)>& write);

}  // namespace strop
