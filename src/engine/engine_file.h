#pragma once

#include <cstddef>
#include <filesystem>
#include <limits>

#include "engine/blueprint.h"
#include "engine/container.h"

namespace strop {

/// Replaces whatever is at `path`, by rename. Fails if the file would have more than `most_bytes`.
void write_engine_file(const std::filesystem::path& path, const Blueprint& blueprint,
                       std::size_t most_bytes = std::numeric_limits<std::size_t>::max());

std::vector<std::byte> engine_file_content(const Blueprint& blueprint);

/// Checks all of the content that the blueprint's `check_unread` does not. The blueprint has the stored
/// tactics and packed weights only if its target's device and build are those of `here`.
Blueprint read_engine_file(const Bytes& content, const Target& here, const Plugins& plugins);

/// Reads no more of the file than it takes to tell.
Origin read_origin(const std::filesystem::path& path);

}  // namespace strop
