#include "report/table.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace strop {
namespace {

bool is_control_character(unsigned char byte) {
  return byte < ' ' || byte == 0x7f;
}

}  // namespace

std::string printable(std::string text) {
  std::ranges::replace_if(text, is_control_character, ' ');
  return text;
}

std::string printable_lines(std::string text) {
  const auto is_unsafe = [](char byte) { return is_control_character(byte) && byte != '\n' && byte != '\t'; };
  std::ranges::replace_if(text, is_unsafe, ' ');
  return text;
}

std::string counted(std::int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string clipped(std::string text, std::size_t width) {
  const auto continues_character = [](unsigned char byte) { return (byte & 0xc0) == 0x80; };
  while (width > 0 && width < text.size() && continues_character(text[width])) {
    --width;
  }
  text.resize(std::min(width, text.size()));
  return text;
}

std::string shortened(const std::string& text, std::size_t width) {
  return text.size() <= width ? text : clipped(text, width - 3) + "...";
}

std::string format_table(const std::vector<Column>& columns, std::vector<Row> rows) {
  Row headings;
  for (const Column& column : columns) {
    headings.push_back(column.heading);
  }
  rows.insert(rows.begin(), std::move(headings));

  std::vector<std::size_t> widths(columns.size());
  for (const Row& row : rows) {
    for (std::size_t at = 0; at < columns.size(); ++at) {
      widths[at] = std::max(widths[at], row[at].size());
    }
  }

  std::string text;
  for (const Row& row : rows) {
    std::string line;
    for (std::size_t at = 0; at < columns.size(); ++at) {
      line += columns[at].numeric ? fmt::format("  {:>{}}", row[at], widths[at])
                                  : fmt::format("  {:<{}}", row[at], widths[at]);
    }
    text += printable(line.substr(0, line.find_last_not_of(' ') + 1)) + '\n';
  }
  return text;
}

}  // namespace strop
