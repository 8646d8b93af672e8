#pragma once

// What each command does, once its line is parsed. Reports go to standard output, all else to standard error.

#include "cli/arguments.h"

namespace strop::cli {

void run(const Arguments& arguments);
void build(const Arguments& arguments);
void bench(const Arguments& arguments);
void profile(const Arguments& arguments);
void inspect(const Arguments& arguments);
void compare(const Arguments& arguments);
void classify(const Arguments& arguments);
void list_operators();
void list_cache();
void clear_cache();

}  // namespace strop::cli
