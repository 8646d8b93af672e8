#pragma once

#include <string_view>

namespace strop {

/// The release, such as "0.1.0".
std::string_view version();

/// A hash of the sources, the compiler and its flags. Tactics, timings and packed weights hold only where
/// this is the same.
std::string_view build_id();

}  // namespace strop
