#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "engine/schedule.h"
#include "engine/stage.h"

namespace strop {

/// Any graph, made ready to run: its stages go to a back end, and its dynamic nodes run between them on the
/// host. Shared between threads.
class Routine {
 public:
  Routine(std::shared_ptr<const Graph> graph, Planner& planner);

  const std::shared_ptr<const Graph>& graph() const { return graph_; }

  /// The whole graph as one stage; null if it has a dynamic operator.
  const Stage* only_stage() const;

  /// Plans, ahead of any run, the stages whose sizes are known.
  void prepare(const Bindings& bindings, bool tune) const;

  /// In the order of their running; a subgraph's follow its node.
  std::vector<Layer> layers() const;

 private:
  friend class RoutineRunner;

  /// What a step of the schedule needs.
  struct Parts {
    std::unique_ptr<Stage> stage;
    std::vector<Routine> subroutines;
  };

  std::shared_ptr<const Graph> graph_;
  std::vector<Value*> arguments_;
  Schedule schedule_;
  std::vector<Parts> parts_;
};

/// One caller's memory for running a routine.
class RoutineRunner {
 public:
  /// Hears of each stage before it runs and, with null, of each graph or subgraph. It may end the run by
  /// throwing.
  using Overseer = std::function<void(const StagePlan* next)>;

  RoutineRunner(const Routine& routine, Workspace& workspace, const Overseer& overseer = {});

  /// From the graph's arguments to its results, which may share elements with them, with constants and with
  /// each other. `bindings` has the symbols of enclosing graphs. `timeline` may be null.
  std::vector<Tensor> run(std::span<const Tensor> arguments, Bindings bindings, Timeline* timeline);

 private:
  struct Parts {
    std::unique_ptr<StageRunner> stage;
    std::vector<RoutineRunner> subroutines;
  };

  void run_stage(const Schedule::Step& step, StageRunner& stage, const Bindings& bindings,
                 Timeline* timeline);
  void run_dynamic(const Schedule::Step& step, std::vector<RoutineRunner>& subroutines, Bindings& bindings,
                   Timeline* timeline);
  std::vector<Tensor> tensors_in(const std::vector<std::size_t>& slots) const;

  const Routine& routine_;
  Overseer overseer_;
  std::vector<Parts> parts_;
  std::vector<std::optional<Tensor>> slots_;
  std::vector<const std::byte*> reads_;
  std::vector<std::byte*> writes_;
};

}  // namespace strop
