#pragma once

#include <string>

namespace strop {

/// The operators of every importer's table, as the Markdown of docs/operators.md.
std::string operator_catalogue();

}  // namespace strop
