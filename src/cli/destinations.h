#pragma once

// The files that commands write, and what keeps a slip in their names from costing another file.

#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "cli/arguments.h"

namespace strop::cli {

using Paths = std::vector<std::filesystem::path>;

/// As the name of a JSON report.
inline constexpr std::string_view kStandardOutput = "-";

/// Call this before the work. Fails if a destination cannot be a file, is named twice, or is a file that the
/// command reads: one that the arguments name, or one of `also_read`. Empty destinations are not written.
void check_destinations(const Arguments& arguments, Paths destinations, Paths also_read = {});

/// Replaces only text, so that a slip in a report's name costs no model, weights or engine.
void write_text(const std::filesystem::path& path, std::string_view text);

/// Prints the text, and writes the JSON if it has a destination. JSON on standard output replaces the text.
void deliver_report(std::string_view text, std::string_view json, const std::string& json_destination);

/// Writes the bare elements of the tensors, one after another. Replaces only an earlier dump.
void write_raw(const std::filesystem::path& path, std::span<const Tensor> tensors);

}  // namespace strop::cli
