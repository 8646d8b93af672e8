#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "measure/benchmark.h"
#include "measure/layer_log.h"
#include "plan/device.h"

namespace strop {

/// Where an engine's time goes. Times are in seconds.
struct Profile {
  /// Of the runs whose layers were not timed.
  Benchmark benchmark;
  /// The median of those whose layers were.
  double profiled_latency = 0;
  std::vector<TimedLayer> layers;
  /// The fastest profiled run.
  std::vector<Timeline::Event> timeline;
  Roofline roofline;
  /// What stands out and what to do about it, as sentences.
  std::vector<std::string> findings;

  /// The sum of the layers' typical times.
  double layer_seconds() const;

  /// What timing the layers added, as a share of the latency.
  double overhead() const { return profiled_latency / benchmark.latency.median - 1; }
};

/// Makes runs with and without timing the layers, in turns, so that both meet the same conditions. Each kind
/// gets what the settings ask for. There is one stream, and it is not paced.
Profile profile(const Engine& engine, std::span<const Tensor> inputs, const BenchmarkSettings& settings);

/// How fast a layer went, and how that compares with the machine's limits.
struct Pace {
  double flops_per_second = 0;
  double bytes_per_second = 0;
  /// Whether its traffic would take longer than its arithmetic, at the roofline's speeds.
  bool bound_by_memory = false;
  /// The speed as a share of the roofline's. It passes 1 where a tactic does less arithmetic than the plain
  /// algorithm or skips the weights that meet zeros, or where the data lie in a cache.
  double of_roofline = 0;
};

Pace pace_of(const TimedLayer& layer, const Roofline& roofline);

/// The positions of the `count` layers with the highest scores, highest first. Ties keep their run order.
std::vector<std::size_t> ranked(std::span<const TimedLayer> layers, double (*score)(const TimedLayer&),
                                std::size_t count);

/// The score that leaves layers as they are.
inline double by_run_order(const TimedLayer& /*layer*/) {
  return 0;
}

/// The layers of one type together.
struct TypeTotal {
  std::string type;
  std::size_t layers = 0;
  double seconds = 0;
  double calls = 0;
  double flops = 0;
  std::size_t output_bytes = 0;
};

/// The slowest type first, by the time that `seconds` selects.
std::vector<TypeTotal> totals_by_type(std::span<const TimedLayer> layers, double TimedLayer::*seconds);

}  // namespace strop
