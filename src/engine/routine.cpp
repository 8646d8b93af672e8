#include "engine/routine.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/error.h"
#include "engine/timeline.h"
#include "reference/run_node.h"
#include "strop/cancel.h"

namespace strop {

Routine::Routine(std::shared_ptr<const Graph> graph, Planner& planner)
    : graph_(std::move(graph)), arguments_(arguments_of(*graph_)), schedule_(make_schedule(graph_)) {
  for (const Schedule::Step& step : schedule_.steps) {
    Parts& parts = parts_.emplace_back();
    if (step.stage) {
      parts.stage = std::make_unique<Stage>(step.stage, planner);
      continue;
    }
    for (const Graph* subgraph : subgraphs_of(step.node->op)) {
      parts.subroutines.emplace_back(std::shared_ptr<const Graph>(graph_, subgraph), planner);
    }
  }
}

const Stage* Routine::only_stage() const {
  return parts_.size() == 1 && schedule_.steps.front().stage == graph_ ? parts_.front().stage.get() : nullptr;
}

void Routine::prepare(const Bindings& bindings, bool tune) const {
  for (const Parts& parts : parts_) {
    if (parts.stage) {
      parts.stage->prepare(bindings, tune);
    }
    for (const Routine& subroutine : parts.subroutines) {
      try {
        subroutine.prepare(bindings, tune);
      } catch (const Error&) {
        // These sizes may never take the branch. If they do, the run fails in the same way.
      }
    }
  }
}

std::vector<Layer> Routine::layers() const {
  std::vector<Layer> all;
  for (std::size_t index = 0; index < parts_.size(); ++index) {
    const Parts& parts = parts_[index];
    if (parts.stage) {
      append_layers(parts.stage->layers(), all);
    } else {
      all.push_back(unplanned_layer(*schedule_.steps[index].node, std::string(kHostTactic)));
    }
    for (const Routine& subroutine : parts.subroutines) {
      append_layers(subroutine.layers(), all);
    }
  }
  return all;
}

RoutineRunner::RoutineRunner(const Routine& routine, Workspace& workspace, const Overseer& overseer)
    : routine_(routine), overseer_(overseer), slots_(routine.schedule_.slots) {
  for (const Routine::Parts& shared : routine.parts_) {
    Parts& parts = parts_.emplace_back();
    parts.stage = shared.stage ? std::make_unique<StageRunner>(*shared.stage, workspace) : nullptr;
    for (const Routine& subroutine : shared.subroutines) {
      parts.subroutines.emplace_back(subroutine, workspace, overseer);
    }
  }
}

std::vector<Tensor> RoutineRunner::run(std::span<const Tensor> arguments, Bindings bindings,
                                       Timeline* timeline) {
  CancelScope::check();
  if (overseer_) {
    overseer_(nullptr);
  }
  for (std::size_t index = 0; index < arguments.size(); ++index) {
    if (const Dims& declared = routine_.arguments_[index]->shape; !is_constant(declared)) {
      bind_symbols(declared, arguments[index].shape(), bindings);
    }
    slots_[index] = arguments[index];
  }
  for (std::size_t index = 0; index < parts_.size(); ++index) {
    const Schedule::Step& step = routine_.schedule_.steps[index];
    if (step.stage) {
      run_stage(step, *parts_[index].stage, bindings, timeline);
    } else {
      run_dynamic(step, parts_[index].subroutines, bindings, timeline);
    }
    for (const std::size_t slot : step.releases) {
      slots_[slot].reset();
    }
  }
  return tensors_in(routine_.schedule_.results);
}

void RoutineRunner::run_stage(const Schedule::Step& step, StageRunner& stage, const Bindings& bindings,
                              Timeline* timeline) {
  const StagePlan& plan = stage.select(bindings);
  if (overseer_) {
    overseer_(&plan);
  }
  reads_.clear();
  for (const std::size_t slot : step.inputs) {
    const Tensor& input = slots_[slot].value();
    plan.check_input(reads_.size(), input);
    reads_.push_back(input.data());
  }
  writes_.clear();
  for (const std::size_t slot : step.outputs) {
    const FixedType& type = plan.outputs[writes_.size()];
    writes_.push_back(slots_[slot].emplace(type.dtype, type.shape).data());
  }
  stage.run(reads_, writes_, timeline);
}

void RoutineRunner::run_dynamic(const Schedule::Step& step, std::vector<RoutineRunner>& subroutines,
                                Bindings& bindings, Timeline* timeline) {
  const auto run_subgraph = [&](std::size_t which, const std::vector<Tensor>& inputs) {
    return subroutines[which].run(inputs, bindings, timeline);
  };
  std::vector<Tensor> results =
      reference::run_node(*step.node, tensors_in(step.inputs), bindings, run_subgraph);
  for (std::size_t index = 0; index < results.size(); ++index) {
    slots_[step.outputs[index]] = std::move(results[index]);
  }
  if (timeline != nullptr) {
    timeline->finish_on_host(*step.node);
  }
}

std::vector<Tensor> RoutineRunner::tensors_in(const std::vector<std::size_t>& slots) const {
  std::vector<Tensor> tensors;
  tensors.reserve(slots.size());
  for (const std::size_t slot : slots) {
    tensors.push_back(slots_[slot].value());
  }
  return tensors;
}

}  // namespace strop
