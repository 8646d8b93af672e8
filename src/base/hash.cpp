#include "base/hash.h"

#include <fmt/core.h>
#ifdef __x86_64__
#include <xxh_x86dispatch.h>  // the same functions, on the widest vectors that the processor has
#else
#include <xxhash.h>
#endif

namespace strop {

std::uint64_t checksum(std::span<const std::byte> bytes) {
  return XXH3_64bits(bytes.data(), bytes.size());
}

std::uint64_t checksum(std::string_view text) {
  return checksum(std::as_bytes(std::span(text)));
}

std::string fingerprint(std::string_view content) {
  const XXH128_hash_t hash = XXH3_128bits(content.data(), content.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

}  // namespace strop
