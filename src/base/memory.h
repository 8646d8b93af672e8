#pragma once

#include <cstddef>
#include <memory>

namespace strop {

constexpr std::size_t kCacheLine = 64;

/// Unset memory aligned to a cache line; large blocks ask for huge pages. Fails with an Error that gives
/// the size where it cannot be had.
std::shared_ptr<std::byte> allocate(std::size_t bytes);

}  // namespace strop
