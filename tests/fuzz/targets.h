#pragma once

// Each kind of file that Strop reads from anyone, and all that Strop then does with it.

#include <filesystem>
#include <span>
#include <string_view>

#include "fuzz/mutation.h"

namespace strop::fuzz {

struct Target {
  std::string_view name;
  Encoding encoding;
  void (*use)(std::string_view content);
};

std::span<const Target> all_targets();

/// Whether Strop takes the file. It may refuse with an Error; any other exception is a fault, and is let
/// through.
bool accepts(const Target& target, std::string_view content);

/// Adds seeds for engines and caches to a corpus, which has a folder for each target, from its models.
void add_engines_and_caches(const std::filesystem::path& corpus);

void write_bytes(const std::filesystem::path& path, std::string_view content);

}  // namespace strop::fuzz
