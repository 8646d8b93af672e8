#include "cpu/backend.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "cpu/planner.h"
#include "cpu/trial.h"
#include "plan/describe.h"

namespace strop::cpu {
namespace {

/// Estimates are seldom further out than this, and preparing a hopeless tactic takes long.
constexpr double kWidestMisestimate = 1.6;
constexpr std::size_t kMostCandidates = 5;

/// A layer shorter than this is timed on one thread. It often ends up on one, and the traffic between cores
/// varies more than its tactics differ.
constexpr double kShortLayer = 50e-6;

/// Leaves at least one offer, since a tactic with a condition always has a plain rival.
void drop_unsuitable(std::vector<Offer>& offers, const Node& node) {
  std::map<decltype(Tactic::suits), bool> verdicts;
  std::erase_if(offers, [&](const Offer& offer) {
    const auto suits = offer.tactic->suits;
    if (suits != nullptr && !verdicts.contains(suits)) {
      verdicts[suits] = suits(node.inputs[1]->constant->values<const float>());
    }
    return suits != nullptr && !verdicts[suits];
  });
}

/// Keeps the offers of that precision alone, if there are any.
void insist_on(Precision precision, std::vector<Offer>& offers) {
  const auto differs = [=](const Offer& offer) { return offer.tactic->precision != precision; };
  if (!std::ranges::all_of(offers, differs)) {
    std::erase_if(offers, differs);
  }
}

std::string describe_permit(const Permit& permit) {
  return fmt::format("{}{}{}", name_of(permit.precision), permit.strict ? " strict" : "",
                     permit.plain_sums ? " plain" : "");
}

class CpuBackend final : public Backend {
 public:
  CpuBackend(BackendOptions options, std::shared_ptr<WeightStore> store)
      : options_(std::move(options)), machine_(Machine::local(options_.threads)), store_(std::move(store)) {}

  std::unique_ptr<Plan> plan(const Graph& graph, bool tune) override {
    const auto node_count = static_cast<double>(graph.nodes().size());
    double nodes_done = 0;
    return make_plan(
        graph, machine_, *store_,
        [&](const Problem& problem, const std::vector<Offer>& offers) -> const Tactic& {
          return choose(problem, offers, tune, nodes_done++ / node_count);
        },
        options_.precision);
  }

 private:
  /// A node keeps its first choice at every later shape, so that its weights are packed once.
  const Tactic& choose(const Problem& problem, std::vector<Offer> offers, bool may_time, double progress) {
    if (offers.size() == 1) {
      return *offers.front().tactic;
    }
    std::string& name = store_->tactics[problem.node.id];
    auto chosen = std::ranges::find(offers, name, [](const Offer& offer) { return offer.tactic->name; });
    if (chosen == offers.end()) {
      drop_unsuitable(offers, problem.node);
      if (const Permit& permit = options_.precision.of(problem.node.id); permit.strict) {
        insist_on(permit.precision, offers);
      }
      const bool can_tune = options_.tuner != nullptr && is_plain_float(problem.node);
      chosen = offers.begin() + (can_tune ? tune(problem, offers, may_time, progress) : 0);
      name = name.empty() ? chosen->tactic->name : name;
    }
    return *chosen->tactic;
  }

  /// The position of the tuner's choice among the offers.
  std::ptrdiff_t tune(const Problem& problem, const std::vector<Offer>& offers, bool may_time,
                      double progress) const {
    Machine machine = machine_;
    machine.threads = offers.front().cost.seconds < kShortLayer ? 1 : machine_.threads;
    const Problem timed = {problem.node, machine, problem.model_bytes};
    std::vector<Candidate> candidates;
    std::vector<std::ptrdiff_t> positions;
    bool one_needs_no_workspace = false;
    for (const Offer& offer : offers) {
      const bool promising = candidates.size() < kMostCandidates &&
                             offer.cost.seconds <= kWidestMisestimate * offers.front().cost.seconds;
      if (promising || (!one_needs_no_workspace && offer.cost.workspace_bytes == 0)) {
        candidates.push_back({offer.tactic->name, offer.cost.seconds, offer.cost.workspace_bytes,
                              [&] { return make_trial(timed, *offer.tactic); }, offer.tactic->precision,
                              offer.tactic->handicap});
        positions.push_back(&offer - offers.data());
        one_needs_no_workspace |= offer.cost.workspace_bytes == 0;
      }
    }
    // Timings carry over between models whose weights lie about as far away.
    const double distance = machine_.seconds_to_stream(1e12, problem.model_bytes);
    const std::string key =
        fmt::format("{}; {} threads; distance {:.0f}; {}; {}", device_name(), machine_.threads, distance,
                    describe_permit(options_.precision.of(problem.node.id)), signature_of(problem.node));
    return positions[options_.tuner->choose(problem.node.name(), key, candidates, may_time, progress)];
  }

  BackendOptions options_;
  Machine machine_;
  std::shared_ptr<WeightStore> store_;
};

}  // namespace

std::unique_ptr<Backend> make_backend(BackendOptions options, std::shared_ptr<WeightStore> store) {
  return std::make_unique<CpuBackend>(std::move(options), std::move(store));
}

}  // namespace strop::cpu
