#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "cpu/schedule.h"
#include "cpu/tactic.h"

namespace strop::cpu {

/// A tactic that accepts a problem, and what it expects that to cost, with its handicap.
struct Offer {
  const Tactic* tactic = nullptr;
  Cost cost;
};

/// The tactics that accept a problem and that the permit admits, cheapest first; the reference alone where
/// there is no other.
std::vector<Offer> offers_for(const Problem& problem, const Permit& permit = {});

/// Picks one of the offers for a problem.
using Chooser = std::function<const Tactic&(const Problem&, const std::vector<Offer>&)>;

/// Places a graph's tensors, prepares the chosen tactic of every node, and schedules the steps.
std::unique_ptr<Plan> make_plan(const Graph& graph, const Machine& machine, WeightStore& store,
                                const Chooser& choose, const PrecisionPolicy& policy = {});

/// Has a tactic make the steps of a job whose layouts are set.
PreparedLayer prepare_layer(const Tactic& tactic, Job& job);

}  // namespace strop::cpu
