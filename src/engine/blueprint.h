#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "engine/ports.h"
#include "engine/precision_request.h"
#include "engine/source.h"
#include "graph/graph.h"
#include "plan/weight_store.h"

namespace strop {

/// Where a model came from.
struct Origin {
  std::string name;
  std::string format;
};

/// What tactics were chosen and weights packed for.
struct Target {
  std::string device;
  int threads = 1;
  std::string version;
  std::string build;
};

/// What was asked of precision, what was decided, and why.
struct PrecisionRecord {
  PrecisionRequest request;
  /// For the blueprint's graph on its target.
  PrecisionPolicy policy;
  PrecisionReport report;
};

/// An engine as plain data: what a build makes, and what an engine file holds.
struct Blueprint {
  Origin origin;
  Target target;
  Ports ports;
  Metadata metadata;
  /// Optimised, and good for any device. Null where lowering must wait for the inputs.
  std::shared_ptr<const Graph> graph;
  PrecisionRecord precision;
  /// Its int8 ranges are made up, so no file may hold it.
  bool is_only_for_timing = false;
  /// The names of the plug-ins that it needs.
  std::vector<std::string> plugins;
  WeightStore store;
  /// Present where inputs may come that the graph cannot take.
  std::optional<Source> source;
  /// Fails if the source, or original weights that the store stands in for, are damaged. A file's are
  /// neither read nor checked until they are needed.
  std::function<void()> check_unread = [] {};
};

}  // namespace strop
