#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace strop {

struct Column {
  std::string heading;
  bool numeric = false;  ///< aligned to the right
};

using Row = std::vector<std::string>;

/// A model's text with spaces for its control characters, which could break a line or command a terminal.
std::string printable(std::string text);

/// At most `width` bytes of the text, and only whole characters.
std::string clipped(std::string text, std::size_t width);

/// As `clipped`, but ends in "..." where something was cut.
std::string shortened(const std::string& text, std::size_t width);

/// The rows under the headings, in aligned columns, a line each.
std::string format_table(const std::vector<Column>& columns, std::vector<Row> rows);

}  // namespace strop
