#include "cli/console.h"

#include <fmt/core.h>

#include <cstdio>
#include <utility>

#include "report/table.h"

namespace strop::cli {

void say(std::string line) {
  fmt::print("{}\n", printable_lines(std::move(line)));
  std::fflush(stdout);
}

void tell(std::string line) {
  std::fflush(stdout);
  std::fprintf(stderr, "%s\n", printable_lines(std::move(line)).c_str());
}

void warn(std::string_view message) {
  tell(fmt::format("strop: warning: {}", message));
}

}  // namespace strop::cli
