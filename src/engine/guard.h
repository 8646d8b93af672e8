#pragma once

#include <memory>
#include <optional>

#include "engine/evidence.h"

namespace strop {

/// Compares the graph under `policy` with float32 or, where the policy is float32, with plain sums. Makes the
/// layers that break the tolerance more precise in `policy`, and takes what was chosen for them out of
/// `store`. Where lower precision cannot be checked, it is not used.
///
/// Gives nothing if the guard is off, or there is nothing that could round.
std::optional<PrecisionCheck> guard_floats(const Graph& graph, PrecisionPolicy& policy, WeightStore& store,
                                           const GuardSetting& setting);

}  // namespace strop
