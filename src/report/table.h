#pragma once

#include <string>
#include <vector>

namespace strop {

struct Column {
  std::string heading;
  bool numeric = false;  ///< aligned to the right
};

using Row = std::vector<std::string>;

/// The rows under the headings, in aligned columns, a line each.
std::string format_table(const std::vector<Column>& columns, std::vector<Row> rows);

}  // namespace strop
