#pragma once

// Changes to a file that mostly leave it well formed, so that they reach past its parser.

#include <cstdint>
#include <string>
#include <string_view>

namespace strop::fuzz {

enum class Encoding : std::uint8_t { protocol_buffer, engine, plain };

/// One change, which `seed` decides: a number becomes an awkward one, or a field is dropped, repeated or
/// taken from the same place in `donor`.
std::string mutate(std::string_view file, std::string_view donor, Encoding encoding, std::uint64_t seed);

}  // namespace strop::fuzz
