#pragma once

// From a command's arguments to an engine.

#include "cli/arguments.h"

namespace strop::cli {

/// With the shapes, the recipe and the rest that the arguments hold as text.
Options options_of(const Arguments& arguments);

/// Shows warnings, and the progress or the story of the build.
Engine load(const Arguments& arguments);

/// With --verbose, ends the story of the build with the layers.
Engine load_and_tell(const Arguments& arguments);

/// For a command that prints no summary: the guard's report on standard error, if it changed anything.
void tell_of_fallbacks(const Engine& engine);

}  // namespace strop::cli
