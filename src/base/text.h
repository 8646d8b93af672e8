#pragma once

#include <charconv>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace strop {

/// Empty parts are kept, so there is always one more than there are separators.
std::vector<std::string_view> split(std::string_view text, char separator);

/// Without white space at either end.
std::string_view trim(std::string_view text);

/// Changes ASCII letters only.
std::string to_lower(std::string text);

/// Nothing unless all of the text is one number that T can hold.
template <class T>
std::optional<T> number_in(std::string_view text) {
  T number = 0;
  const char* const end = text.data() + text.size();
  const std::from_chars_result read = std::from_chars(text.data(), end, number);
  return read.ec == std::errc() && read.ptr == end ? std::optional(number) : std::nullopt;
}

}  // namespace strop
