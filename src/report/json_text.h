#pragma once

// The JSON library is slow to compile, so only the files that write JSON include this.

#include <nlohmann/json.hpp>
#include <string>

namespace strop {

using Json = nlohmann::ordered_json;

inline double milliseconds(double seconds) {
  return seconds * 1e3;
}

/// A model's names need not be valid UTF-8; bytes that are not become U+FFFD.
inline std::string text_of(const Json& json, int indent = 2) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace strop
