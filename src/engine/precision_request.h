#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "graph/graph.h"
#include "plan/device.h"
#include "strop/engine.h"

namespace strop {

/// What the options ask of precision, in a form that holds for any device. Engine files store it.
struct PrecisionRequest {
  struct Override {
    std::string pattern;
    Precision precision = Precision::fp32;

    bool operator==(const Override&) const = default;
  };

  /// Of the layers that are not quantised. Nothing means the quickest that the device has.
  std::optional<Precision> floats = Precision::fp32;
  bool int8 = false;
  bool strict = false;
  std::vector<Override> overrides;
  bool guard = true;
  std::optional<double> tolerance;

  /// fp32 where the device lacks what was asked for.
  Precision floats_on(const Device& device) const;

  /// Such as "int8+bf16".
  std::string name_on(const Device& device) const;

  /// Whether any layer is to be quantised.
  bool needs_ranges() const;

  /// What the last override that fits one of these nodes of the model says.
  std::optional<Precision> forced_on(std::span<const std::string> sources) const;

  /// The policy before the guard has changed it.
  PrecisionPolicy policy_for(const Graph& graph, const Device& device) const;

  /// Fails on an override that fits nothing in the graph.
  void check_overrides(const Graph& graph) const;
};

/// Fails, naming the choices, on options that make no sense.
PrecisionRequest read_precision_request(const Options& options, const Device& device);

/// Whether the text fits a pattern in which the first '*' stands for any text.
bool fits_pattern(std::string_view pattern, std::string_view text);

/// Those of its subgraphs too, each after the node that runs it.
std::vector<const Node*> all_nodes(const Graph& graph);

}  // namespace strop
