#pragma once

// Engine files as the fuzzers handle them: a change must get past the checksums, and must not cost the file
// its plan, which only the build that made it would read.

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace strop::fuzz {

/// The file with its size and checksums put right, whatever has been done to it.
std::string resealed(std::string_view file);

/// The blobs of an engine file, of which the first is the manifest. None if its table is not sound.
std::vector<std::string> blobs_of(std::string_view file);

/// An engine file of the same format as `file`, with other blobs.
std::string with_blobs(std::string_view file, const std::vector<std::string>& blobs);

/// The place of the graph among the blobs, or 0 if the manifest tells of none.
std::size_t graph_blob(const std::vector<std::string>& blobs);

/// An engine of this build, marked as made for any build and device.
std::string for_any_build(std::string_view file);

/// Resealed, and where it has that mark, made for this build and this processor.
std::string for_this_build(std::string_view file);

}  // namespace strop::fuzz
