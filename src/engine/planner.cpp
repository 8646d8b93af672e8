#include "engine/planner.h"

#include <utility>

#include "base/units.h"
#include "engine/fork_barrier.h"

namespace strop {
namespace {

BackendOptions with_policy(BackendOptions options, PrecisionPolicy policy) {
  options.precision = std::move(policy);
  return options;
}

}  // namespace

Planner::Planner(std::shared_ptr<PlanningContext> context, PrecisionPolicy policy, WeightStore store)
    : context_(std::move(context)),
      store_(std::make_shared<WeightStore>(std::move(store))),
      backend_(context_->device->make_backend(with_policy(context_->options, std::move(policy)), store_)),
      inherited_count_(store_->packed.size()) {}

std::unique_ptr<Plan> Planner::plan(const Graph& graph, bool tune) {
  std::unique_ptr<Plan> plan = backend_->plan(graph, tune);
  if (const Log& log = context_->options.log; log.enabled()) {
    log("Planned with {} of workspace; the packed weights take {}", format_bytes(plan->workspace_bytes()),
        format_bytes(store_->packed_bytes()));
  }
  // Packing reads the original weights. Nothing has run on them yet.
  if (store_->packed.size() != inherited_count_) {
    context_->check_unread();
  }
  return plan;
}

WeightStore Planner::snapshot() const {
  const ForkBarrier barrier;
  const std::lock_guard lock(mutex());
  WeightStore copy;
  copy.tactics = store_->tactics;
  copy.packed = store_->packed;
  return copy;
}

}  // namespace strop
