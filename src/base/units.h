#pragma once

#include <cstddef>
#include <string>

namespace strop {

/// Such as "12.3 MB", in powers of 1000.
std::string format_bytes(std::size_t bytes);

/// Such as "41.2 us", "7.51 ms" or "2.04 s".
std::string format_seconds(double seconds);

}  // namespace strop
