#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace strop {

struct Column {
  std::string heading;
  bool numeric = false;  ///< aligned to the right
};

using Row = std::vector<std::string>;

/// A model's text with spaces for its control characters, which could break a line or command a terminal.
std::string printable(std::string text);

/// As `printable`, for text that has line breaks and tabs of its own.
std::string printable_lines(std::string text);

/// Such as "1 thread" or "2 threads".
std::string counted(std::int64_t count, std::string_view noun);

/// At most `width` bytes of the text, and only whole characters.
std::string clipped(std::string text, std::size_t width);

/// As `clipped`, but ends in "..." where something was cut.
std::string shortened(const std::string& text, std::size_t width);

/// The rows under the headings, in aligned columns, a line each.
std::string format_table(const std::vector<Column>& columns, std::vector<Row> rows);

}  // namespace strop
