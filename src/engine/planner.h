#pragma once

#include <functional>
#include <memory>
#include <mutex>

#include "plan/device.h"

namespace strop {

/// What the planners of one engine share.
struct PlanningContext {
  const Device* device = nullptr;
  BackendOptions options;
  /// Fails if the part of an engine file that loading leaves unread is damaged.
  std::function<void()> check_unread = [] {};
  /// Held for all planning, since back ends and the tuner take one call at a time.
  std::mutex mutex;
};

/// The back end of one graph, and the weights that it has packed.
class Planner {
 public:
  Planner(std::shared_ptr<PlanningContext> context, PrecisionPolicy policy, WeightStore store);

  std::mutex& mutex() const { return context_->mutex; }

  /// The caller holds the mutex.
  std::unique_ptr<Plan> plan(const Graph& graph, bool tune);

  /// All that has been chosen and packed so far.
  WeightStore snapshot() const;

 private:
  std::shared_ptr<PlanningContext> context_;
  std::shared_ptr<WeightStore> store_;
  std::unique_ptr<Backend> backend_;
  std::size_t inherited_count_;  ///< of the packed weights that the store came with
};

}  // namespace strop
