// The text of a PrecisionReport.

#include <fmt/core.h>

#include <cmath>

#include "engine/precision_report.h"

namespace strop {

std::string format_error(double error) {
  return std::isfinite(error) ? fmt::format("{:.2g}", error) : "NaN or infinity";
}

std::string to_string(const PrecisionCheck& check) {
  std::string text =
      check.inputs.empty()
          ? fmt::format("Did not check {}.\n", check.subject)
          : fmt::format("Checked {} on {}: the error is {}, and the tolerance {:.2g}.\n", check.subject,
                        check.inputs, format_error(check.error), check.tolerance);
  if (const std::size_t count = check.fallbacks.size(); count > 0) {
    text +=
        fmt::format("The error was {} before {} layer{} went back, which adds {:.0f}% to the time:\n",
                    format_error(check.unguarded_error), count, count == 1 ? "" : "s", 100 * check.slowdown);
  }
  for (const Fallback& fallback : check.fallbacks) {
    text += fmt::format("  {} to {}: {}\n", fallback.layer, fallback.precision, fallback.reason);
  }
  for (const std::string& note : check.notes) {
    text += note + '\n';
  }
  return text;
}

std::string to_string(const PrecisionReport& report) {
  std::string text = fmt::format("Precision: {}\n", report.precision);
  for (const PrecisionCheck& check : report.checks) {
    text += to_string(check);
  }
  return text;
}

}  // namespace strop
