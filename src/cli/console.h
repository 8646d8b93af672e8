#pragma once

// Lines for a person to read. They may quote a model, so its control characters are taken out.

#include <string>
#include <string_view>

namespace strop::cli {

/// On standard output. Flushed, so that it keeps its place among the lines on standard error.
void say(std::string line);

/// On standard error, after all that has been printed on standard output.
void tell(std::string line);

void warn(std::string_view message);

}  // namespace strop::cli
