#pragma once

// Strop's own commands and their options. CLI11 is slow to compile, so only grammar.cpp includes it.

namespace strop::cli {

/// Takes the arguments of `main`, and returns the exit status.
int parse_and_run(int count, char** words);

}  // namespace strop::cli
