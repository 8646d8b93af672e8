#include <malloc.h>

#include <cstdio>
#include <filesystem>

#include "cli/arguments.h"
#include "cli/console.h"
#include "cli/dialects.h"
#include "cli/grammar.h"

namespace strop::cli {
namespace {

/// A stand-in is chosen by the first word, or by the name of a link to the program.
int dispatch(int count, char** words) {
  const std::vector<std::string> line(words, words + count);
  for (const StandIn& tool : kStandIns) {
    if (count > 0 && std::filesystem::path(line[0]).filename() == tool.name) {
      return tool.main(std::span(line).subspan(1));
    }
    if (count > 1 && line[1] == tool.name) {
      return tool.main(std::span(line).subspan(2));
    }
  }
  return parse_and_run(count, words);
}

}  // namespace
}  // namespace strop::cli

int main(int count, char** words) {
  // glibc's fast bins reuse chunks out of order, which scatters a large graph over the heap.
  mallopt(M_MXFAST, 0);
  try {
    const int status = strop::cli::dispatch(count, words);
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
      throw strop::Error("cannot write to standard output");
    }
    return status;
  } catch (const std::exception& error) {
    strop::cli::tell(std::string("strop: ") + error.what());
    return strop::cli::exit_status_of(error);
  }
}
