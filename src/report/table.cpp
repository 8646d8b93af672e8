#include "report/table.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace strop {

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
    text += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  }
  return text;
}

}  // namespace strop
