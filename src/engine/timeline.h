#pragma once

#include <cstddef>
#include <map>
#include <span>
#include <utility>
#include <vector>

#include "base/stopwatch.h"
#include "engine/stage.h"

namespace strop {

/// Notes when each layer of a run ran. It learns the layers as they first run, so it follows control flow and
/// plans that are made late. One timeline serves one runner, with one set of inputs.
class Timeline {
 public:
  /// One call of a layer, in seconds from the start of the run.
  struct Event {
    std::size_t layer = 0;
    double begin = 0;
    double end = 0;
  };

  /// Every layer that has run so far, in order of its first call.
  const std::vector<Layer>& layers() const { return layers_; }

  /// Those of the latest run. They may overlap, and leave gaps.
  const std::vector<Event>& events() const { return events_; }

  void begin_run();

  /// Runs an execution of the plan that `stage` has for `sizes`.
  void run(const Stage& stage, const StageSizes& sizes, const Plan& plan, Execution& execution,
           std::span<const std::byte* const> inputs, std::span<std::byte* const> outputs);

  /// Notes that a node on the host has just finished. Its time is what its subgraphs' layers have left.
  void finish_on_host(const Node& node);

 private:
  struct Span {
    std::size_t first = 0;
    std::size_t count = 0;
  };

  Span add(std::vector<Layer> layers);

  std::vector<Layer> layers_;
  std::map<const Stage*, std::map<StageSizes, Span>> of_stages_;
  std::map<const Node*, std::size_t> of_nodes_;

  Stopwatch run_;
  double latest_end_ = 0;
  std::vector<Event> events_;
  std::vector<LayerTime> times_;
};

}  // namespace strop
