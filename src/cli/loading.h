#pragma once

// What the commands that take a model share.

#include <filesystem>
#include <string>
#include <vector>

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

/// Fails if writing to `destination` would replace a file that the command reads, `others` included.
void protect_inputs(const Arguments& arguments, const std::filesystem::path& destination,
                    std::vector<std::filesystem::path> others = {});

/// Replaces only text, so that a slip in a report's name costs no model, weights or engine.
void write_text(const std::filesystem::path& path, std::string_view text);

}  // namespace strop::cli
