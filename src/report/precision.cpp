#include "report/precision.h"

#include <fmt/core.h>

#include <algorithm>

#include "engine/precision_report.h"
#include "report/json_text.h"
#include "report/table.h"

namespace strop {
namespace {

std::string remarks_on(const Difference& difference) {
  std::string text = difference.fault;
  const auto add = [&](std::int64_t count, std::string_view what) {
    if (count > 0) {
      text += fmt::format("{}{} {}", text.empty() ? "" : ", ", count, what);
    }
  };
  add(difference.deviation.nans, "NaN");
  add(difference.deviation.infinities, "Inf");
  add(difference.deviation.unmatched, "unlike a NaN or Inf of the reference");
  return text;
}

std::string format_differences(std::string_view heading, const std::vector<Difference>& differences,
                               double tolerance) {
  if (differences.empty()) {
    return "";
  }
  std::vector<Row> rows;
  for (const Difference& difference : differences) {
    const std::string remarks = remarks_on(difference);
    rows.push_back({difference.exceeds(tolerance) ? "!" : "", format_error(difference.error),
                    fmt::format("{:.6f}", difference.deviation.cosine()),
                    fmt::format("{:.2g}", difference.deviation.largest_difference), difference.precision,
                    difference.type, difference.name + (remarks.empty() ? "" : " (" + remarks + ")")});
  }
  const bool has_types = !differences.front().type.empty();
  return fmt::format("{}:\n", heading) + format_table({{""},
                                                       {"Error", true},
                                                       {"Cosine", true},
                                                       {"Most apart", true},
                                                       {"Precision"},
                                                       {has_types ? "Type" : ""},
                                                       {"Name"}},
                                                      std::move(rows));
}

Json difference_list(const std::vector<Difference>& differences, double tolerance) {
  Json list = Json::array();
  for (const Difference& difference : differences) {
    list.push_back({{"name", difference.name},
                    {"type", difference.type},
                    {"precision", difference.precision},
                    {"passed", !difference.exceeds(tolerance)},
                    {"error", difference.error},
                    {"cosine", difference.deviation.cosine()},
                    {"largest_difference", difference.deviation.largest_difference},
                    {"nans", difference.deviation.nans},
                    {"infinities", difference.deviation.infinities},
                    {"fault", difference.fault}});
  }
  return list;
}

}  // namespace

bool has_fallbacks(const PrecisionReport& report) {
  return std::ranges::any_of(report.checks,
                             [](const PrecisionCheck& check) { return !check.fallbacks.empty(); });
}

std::string format_precision(const PrecisionReport& report) {
  return report.precision != "fp32" || has_fallbacks(report) ? printable_lines(to_string(report)) : "";
}

std::string format_discrepancy(const Discrepancy& discrepancy) {
  const double tolerance = discrepancy.tolerance;
  std::string text = printable(fmt::format("Compared {} with {}, on {}", discrepancy.subject,
                                           discrepancy.reference, counted(discrepancy.samples, "sample")));
  text += '\n' + format_differences("Layers", discrepancy.layers, tolerance);
  text += format_differences("Outputs", discrepancy.outputs, tolerance);
  if (const std::optional<std::size_t> first = discrepancy.first_diverging()) {
    text += fmt::format("First layer to diverge: {}\n", printable(discrepancy.layers[*first].name));
  }
  return text +
         fmt::format("{} the tolerance of {:.2g}\n",
                     discrepancy.passed() ? "Passed: every output is within" : "Failed: an output is beyond",
                     tolerance);
}

std::string to_json(const PrecisionReport& report) {
  Json checks = Json::array();
  for (const PrecisionCheck& check : report.checks) {
    Json fallbacks = Json::array();
    for (const Fallback& fallback : check.fallbacks) {
      fallbacks.push_back(
          {{"layer", fallback.layer}, {"precision", fallback.precision}, {"reason", fallback.reason}});
    }
    checks.push_back({{"subject", check.subject},
                      {"inputs", check.inputs},
                      {"tolerance", check.tolerance},
                      {"unguarded_error", check.unguarded_error},
                      {"error", check.error},
                      {"fallbacks", fallbacks},
                      {"slowdown", check.slowdown},
                      {"notes", check.notes}});
  }
  return text_of({{"precision", report.precision}, {"checks", checks}, {"text", to_string(report)}});
}

std::string to_json(const Discrepancy& discrepancy) {
  const std::optional<std::size_t> first = discrepancy.first_diverging();
  return text_of({{"subject", discrepancy.subject},
                  {"reference", discrepancy.reference},
                  {"samples", discrepancy.samples},
                  {"tolerance", discrepancy.tolerance},
                  {"passed", discrepancy.passed()},
                  {"first_diverging_layer", first ? Json(discrepancy.layers[*first].name) : Json()},
                  {"outputs", difference_list(discrepancy.outputs, discrepancy.tolerance)},
                  {"layers", difference_list(discrepancy.layers, discrepancy.tolerance)}});
}

}  // namespace strop
