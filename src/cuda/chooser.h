#pragma once

#include <vector>

#include "cuda/audit.h"
#include "cuda/loader.h"
#include "cuda/planner.h"

namespace strop::cuda {

/// What choosing works with.
struct Choosing {
  Loader& loader;
  WeightStore& store;
  const BackendOptions& options;
  const Auditor& auditor;
  /// Whether an engine is being built, so that kernels may run: to be timed, and to be audited.
  bool may_run = false;
};

/// An offer for each of the planner's tasks: the one that the store remembers for that very problem, or else
/// the tuner's choice, which the store is told of. Null where the audit leaves a task to the CPU. Needs a
/// Scope.
std::vector<const Offer*> choose_offers(const Planner& planner, const Choosing& with);

}  // namespace strop::cuda
