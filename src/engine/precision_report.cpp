#include "engine/precision_report.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <vector>

namespace strop {
namespace {

std::vector<std::string> lines_of(const PrecisionCheck& check) {
  std::vector<std::string> lines;
  if (check.inputs.empty()) {
    lines.push_back(fmt::format("The build did not check {}.", check.subject));
  } else {
    lines.push_back(fmt::format("Checked {} on {}: the error is {}, and the tolerance {:.2g}.", check.subject,
                                check.inputs, format_error(check.error), check.tolerance));
  }
  if (const std::size_t count = check.fallbacks.size(); count > 0) {
    lines.push_back(
        fmt::format("The error was {} until {} layer{} went back, which adds {:.0f}% to the time:",
                    format_error(check.unguarded_error), count, count == 1 ? "" : "s", 100 * check.slowdown));
  }
  for (const Fallback& fallback : check.fallbacks) {
    lines.push_back(fmt::format("  {} to {}: {}", fallback.layer, fallback.precision, fallback.reason));
  }
  lines.insert(lines.end(), check.notes.begin(), check.notes.end());
  // A model's names must neither break a line nor command a terminal.
  for (std::string& line : lines) {
    std::ranges::replace_if(
        line, [](unsigned char byte) { return byte < ' ' || byte == 0x7F; }, ' ');
  }
  return lines;
}

}  // namespace

std::string format_error(double error) {
  return std::isfinite(error) ? fmt::format("{:.2g}", error) : "unbounded";
}

void tell(const PrecisionCheck& check, const Log& log) {
  for (const std::string& line : lines_of(check)) {
    log("{}", line);
  }
}

std::string to_string(const PrecisionReport& report) {
  std::string text = fmt::format("Precision: {}\n", report.precision);
  for (const PrecisionCheck& check : report.checks) {
    tell(check, Log([&](std::string_view line) { text += fmt::format("  {}\n", line); }));
  }
  return text;
}

}  // namespace strop
