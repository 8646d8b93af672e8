#pragma once

// Hashes of content, by xxHash. They guard against accidents, not against someone who forges a file.

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace strop {

/// XXH3's 64 bits.
std::uint64_t checksum(std::span<const std::byte> bytes);
std::uint64_t checksum(std::string_view text);

/// XXH3's 128 bits as 32 hexadecimal digits, to stand for the content as a key.
std::string fingerprint(std::string_view content);

}  // namespace strop
