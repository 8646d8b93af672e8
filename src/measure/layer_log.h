#pragma once

#include <cstddef>
#include <span>
#include <string_view>
#include <vector>

#include "engine/timeline.h"

namespace strop {

/// Shares out a run's time between `layer_count` layers, so that the shares sum to the end of the last event.
/// Layers that run at once split the time evenly, and a gap goes to the layer that follows it.
std::vector<double> apportion(std::span<const Timeline::Event> events, std::size_t layer_count);

/// Such as "bfloat16": what the layer rounds to, or else the type of its floats, or else of its result.
std::string_view precision_of(const Layer& layer);

/// A layer and its share of a run's time, in seconds.
struct TimedLayer {
  Layer layer;
  /// The mean over the middle half of the runs. Unlike medians, these sum to the time of a typical run.
  double typical = 0;
  double mean = 0;
  double median = 0;
  double first = 0;  ///< in the first run
  double start = 0;  ///< when its first call began, on average
  double calls = 0;  ///< in a run, on average

  std::string_view precision() const { return precision_of(layer); }

  /// The arithmetic and the traffic of a run's calls together.
  double flops() const { return calls * layer.flops; }
  double weight_traffic() const;
  double traffic() const { return weight_traffic() + calls * static_cast<double>(layer.activation_bytes); }

  std::size_t output_bytes() const;
};

/// The times of the layers over many runs.
class LayerLog {
 public:
  /// The timeline to give to the run.
  Timeline& begin_run();
  void end_run();

  /// Starts afresh, but still knows the layers.
  void forget_runs();

  /// The first run has to learn them, which takes time.
  bool knows_layers() const { return !timeline_.layers().empty(); }

  /// In the order of their running. There has been at least one run.
  std::vector<TimedLayer> layers() const;

  /// The sum over the layers, for each run.
  const std::vector<double>& totals() const { return totals_; }

  /// The events of the run that was disturbed least.
  const std::vector<Timeline::Event>& fastest_run() const { return fastest_run_; }

 private:
  struct Tally {
    std::vector<double> seconds;  ///< by run
    double starts = 0;
    double runs_called = 0;
    double calls = 0;
  };

  Timeline timeline_;
  std::vector<Tally> tallies_;
  std::vector<double> totals_;
  double least_total_ = 0;
  std::vector<Timeline::Event> fastest_run_;
};

}  // namespace strop
