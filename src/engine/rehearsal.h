#pragma once

#include <cstddef>
#include <limits>
#include <memory>
#include <span>
#include <vector>

#include "base/stopwatch.h"
#include "engine/lowering.h"

namespace strop {

/// What one run may take. Made-up inputs can ask a model for an endless loop, or for any amount of memory.
struct RunLimits {
  double flops = std::numeric_limits<double>::infinity();
  std::size_t bytes = std::numeric_limits<std::size_t>::max();
  /// For the trips of its loops.
  double seconds = std::numeric_limits<double>::infinity();
};

/// A graph made ready to run apart from any engine, by estimate and in silence, for the build's own use.
class Rehearsal {
 public:
  /// Nodes keep the tactics that the store has for them, as far as the policy permits those.
  Rehearsal(std::shared_ptr<const Graph> graph, const Device& device, int threads,
            PrecisionPolicy policy = {}, WeightStore store = {});

  /// The outputs of the last of `steps` runs, of which the first starts from the initial state.
  std::vector<Tensor> run(std::span<const Tensor> inputs, int steps = 1, const RunLimits& limits = {});

  const Graph& graph() const { return lowering_.graph(); }
  const PrecisionPolicy& policy() const { return lowering_.policy; }
  WeightStore store() const { return lowering_.planner.snapshot(); }
  std::vector<Layer> layers() const { return lowering_.routine.layers(); }

 private:
  void enforce_limits(const StagePlan* next);

  Lowering lowering_;
  Workspace workspace_;
  RoutineRunner runner_;

  RunLimits left_;
  std::int64_t graphs_begun_ = 0;
  Stopwatch stopwatch_;
};

/// Adds what `from` has chosen and packed for the wanted nodes, where `to` has nothing yet.
void copy_nodes(const WeightStore& from, WeightStore& to, const std::function<bool(std::int64_t id)>& wanted);

/// A copy of the graph that has these of its values as further outputs. Nodes keep their ids.
std::shared_ptr<Graph> with_outputs(const Graph& graph, std::span<const Value* const> values);

}  // namespace strop
