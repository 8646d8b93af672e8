#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "engine/lru_cache.h"
#include "engine/planner.h"
#include "graph/graph.h"
#include "plan/backend.h"

namespace strop {

class Timeline;

/// The type and shape of a tensor.
struct FixedType {
  DType dtype = DType::f32;
  Shape shape;

  bool describes(const Tensor& tensor) const { return tensor.dtype() == dtype && tensor.shape() == shape; }
};

/// A plan, and the tensors that its executions take and give.
struct StagePlan {
  std::unique_ptr<Plan> plan;
  std::vector<FixedType> inputs;
  std::vector<FixedType> outputs;

  /// Kernels trust their shapes, so whoever runs the plan checks each input with this.
  void check_input(std::size_t index, const Tensor& tensor) const;
};

/// The values of a stage's symbols, in their order.
using StageSizes = std::vector<std::int64_t>;

/// A graph with no dynamic operator, and its plans for the sizes seen lately. Shared between threads.
class Stage {
 public:
  Stage(std::shared_ptr<const Graph> graph, Planner& planner);

  const std::vector<SymbolId>& symbols() const { return symbols_; }

  /// Plans ahead of any run, if all the stage's symbols are bound.
  void prepare(const Bindings& bindings, bool tune) const;

  std::shared_ptr<const StagePlan> plan(const StageSizes& sizes, bool tune) const;

  /// The layers of the plan last asked for or, before there is one, the graph's nodes.
  std::vector<Layer> layers() const;

 private:
  std::shared_ptr<const StagePlan> make_plan(const Graph& fixed, bool tune) const;

  std::shared_ptr<const Graph> graph_;
  Planner& planner_;
  std::vector<SymbolId> symbols_;
  mutable LruCache<StageSizes, std::shared_ptr<const StagePlan>> plans_;  ///< under the planner's lock
};

/// One caller's executions of a stage.
class StageRunner {
 public:
  StageRunner(const Stage& stage, Workspace& workspace);

  /// Chooses the plan that later runs follow.
  const StagePlan& select(const Bindings& bindings);

  /// The tensors are of the selected plan's types. `timeline` may be null.
  void run(std::span<const std::byte* const> inputs, std::span<std::byte* const> outputs, Timeline* timeline);

  /// See Execution::enqueue.
  void enqueue(std::span<const std::byte* const> inputs, std::span<std::byte* const> outputs, Stream stream) {
    selected_->execution->enqueue(inputs, outputs, stream);
  }

 private:
  struct Instance {
    std::shared_ptr<const StagePlan> plan;
    std::unique_ptr<Execution> execution;
  };

  const Stage& stage_;
  Workspace& workspace_;
  StageSizes sizes_;
  LruCache<StageSizes, Instance> instances_;
  Instance* selected_ = nullptr;
};

/// The tactic of a node that runs between stages.
inline constexpr std::string_view kHostTactic = "host";

/// A node that no plan holds, as a layer.
Layer unplanned_layer(const Node& node, std::string tactic);

/// Moves a plan's layers to the end of `all`, and renumbers their producers.
void append_layers(std::vector<Layer> layers, std::vector<Layer>& all);

}  // namespace strop
