#include "engine/precision_request.h"

#include <algorithm>
#include <cmath>
#include <iterator>

#include "base/error.h"
#include "base/text.h"

namespace strop {
namespace {

bool fits_any(std::string_view pattern, std::span<const std::string> names) {
  return std::ranges::any_of(names, [&](const std::string& name) { return fits_pattern(pattern, name); });
}

void read_name(const Options& options, const Device& device, PrecisionRequest& request) {
  for (const std::string_view part : split(options.precision, '+')) {
    const std::optional<Precision> precision = precision_named(part);
    if (precision == Precision::int8) {
      request.int8 = true;
      continue;
    }
    require((precision || part == "fastest") && request.floats == Precision::fp32,
            "there is no precision '{}'; choose fp32, tf32, bf16, fp16, int8, fastest, or int8 with another, "
            "as in int8+fp16",
            options.precision);
    request.floats = precision;
  }
  const bool can_calibrate = options.samples || !options.sample_path.empty() || !options.calibration.empty();
  request.int8 |= !request.floats && can_calibrate && device.accelerator() == nullptr;
}

}  // namespace

Precision PrecisionRequest::floats_on(const Device& device) const {
  const std::vector<Precision> offered = device.precisions();
  const Precision wanted = floats.value_or(offered.front());
  return std::ranges::count(offered, wanted) > 0 ? wanted : Precision::fp32;
}

std::string PrecisionRequest::name_on(const Device& device) const {
  const Precision precision = floats_on(device);
  if (int8 && precision == Precision::fp32) {
    return "int8";
  }
  return fmt::format("{}{}", int8 ? "int8+" : "", name_of(precision));
}

bool PrecisionRequest::needs_ranges() const {
  return int8 || std::ranges::count(overrides, Precision::int8, &Override::precision) > 0;
}

std::optional<Precision> PrecisionRequest::forced_on(std::span<const std::string> sources) const {
  std::optional<Precision> forced;
  for (const Override& entry : overrides) {
    if (fits_any(entry.pattern, sources)) {
      forced = entry.precision;
    }
  }
  return forced;
}

PrecisionPolicy PrecisionRequest::policy_for(const Graph& graph, const Device& device) const {
  PrecisionPolicy policy = {.general = {.precision = floats_on(device), .strict = strict}};
  if (!overrides.empty()) {
    for (const Node* node : all_nodes(graph)) {
      if (const std::optional<Precision> forced = forced_on(node->sources)) {
        policy.exceptions[node->id] = {.precision = *forced, .strict = true};
      }
    }
  }
  return policy;
}

void PrecisionRequest::check_overrides(const Graph& graph) const {
  for (const Override& entry : overrides) {
    const auto fits = [&](const Node* node) { return fits_any(entry.pattern, node->sources); };
    require(std::ranges::any_of(all_nodes(graph), fits),
            "no layer comes from a node named '{}', so its precision cannot be set; `strop inspect` lists "
            "the names",
            entry.pattern);
  }
}

PrecisionRequest read_precision_request(const Options& options, const Device& device) {
  PrecisionRequest request = {
      .strict = options.strict_precision, .guard = options.guard, .tolerance = options.tolerance};
  read_name(options, device, request);
  for (const LayerPrecision& layer : options.layer_precisions) {
    const std::optional<Precision> precision = precision_named(layer.precision);
    if (!precision) {
      fail("there is no precision '{}' for the layer '{}'; choose fp32, tf32, bf16, fp16 or int8",
           layer.precision, layer.node);
    }
    request.overrides.push_back({layer.node, *precision});
  }
  const double tolerance = options.tolerance.value_or(1);
  require(tolerance > 0 && std::isfinite(tolerance), "the tolerance must be a number above 0, not {}",
          tolerance);
  return request;
}

bool fits_pattern(std::string_view pattern, std::string_view text) {
  const std::size_t star = pattern.find('*');
  if (star == std::string_view::npos) {
    return pattern == text;
  }
  return text.starts_with(pattern.substr(0, star)) && text.substr(star).ends_with(pattern.substr(star + 1));
}

std::vector<const Node*> all_nodes(const Graph& graph) {
  std::vector<const Node*> nodes;
  for (const Node* node : graph.nodes()) {
    nodes.push_back(node);
    for (const Graph* subgraph : subgraphs_of(node->op)) {
      std::ranges::copy(all_nodes(*subgraph), std::back_inserter(nodes));
    }
  }
  return nodes;
}

}  // namespace strop
