#pragma once

#include <vector>

#include "cuda/loader.h"
#include "cuda/planner.h"

namespace strop::cuda {

/// An offer for each of the planner's tasks: the one that the store remembers for that very problem, or else
/// the tuner's choice, which the store is told of. Needs a Scope.
std::vector<const Offer*> choose_offers(const Planner& planner, Loader& loader, WeightStore& store,
                                        Tuner* tuner, bool may_time);

}  // namespace strop::cuda
