#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "engine/lru_cache.h"
#include "engine/planner.h"
#include "engine/precision_request.h"
#include "engine/routine.h"
#include "engine/source.h"

namespace strop {

/// An optimised graph with its plans and their packed weights.
struct Lowering {
  Lowering(std::shared_ptr<const Graph> graph, std::shared_ptr<PlanningContext> context,
           PrecisionPolicy permits, WeightStore store)
      : policy(std::move(permits)),
        planner(std::move(context), policy, std::move(store)),
        routine(std::move(graph), planner) {}

  const Graph& graph() const { return *routine.graph(); }

  PrecisionPolicy policy;
  Planner planner;
  Routine routine;
};

/// What runs a set of inputs, and any others of the same shapes and the same deciding values.
struct Selection {
  std::shared_ptr<const Lowering> lowering;
  Bindings bindings;
  std::vector<std::size_t> deciding_inputs;
};

/// The values that the inputs give to the graph's symbols; nothing if they disagree about one.
std::optional<Bindings> bind_inputs(const Graph& graph, std::span<const Tensor> inputs);

/// Lowers a model when inputs arrive, with as little taken from them as will do, guards the result, and keeps
/// the last few results. Shared between threads.
class LateLowerer {
 public:
  LateLowerer(Source source, PrecisionRequest precision, std::shared_ptr<PlanningContext> context);

  /// `by_shapes` says that lowering for all shapes at once is known not to do.
  Selection select(const Ports& ports, std::span<const Tensor> inputs, bool by_shapes);

 private:
  std::shared_ptr<const Lowering> obtain(const Ports& ports, std::span<const Tensor> inputs, bool by_shapes);
  std::shared_ptr<const Lowering> guarded(const std::shared_ptr<const Graph>& graph,
                                          std::span<const Tensor> inputs) const;

  std::mutex mutex_;
  Source source_;
  PrecisionRequest precision_;
  std::shared_ptr<PlanningContext> context_;
  bool needs_shapes_ = false;
  std::set<std::size_t> deciding_inputs_;
  LruCache<std::string, std::shared_ptr<const Lowering>> lowerings_;
};

}  // namespace strop
