#include "cuda/chooser.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/hash.h"
#include "cuda/trial.h"
#include "plan/describe.h"

namespace strop::cuda {
namespace {

/// All that the best offer for a problem depends on, except the GPU.
std::string signature_of(const Problem& problem) {
  std::string text = fmt::format("{} {} {}", name_of(problem.precision), strop::signature_of(*problem.node),
                                 problem.pool != nullptr ? strop::signature_of(*problem.pool) : "");
  for (const auto* operands : {&problem.inputs, &problem.outputs}) {
    for (const Operand& operand : *operands) {
      text += fmt::format(" {}:{}", name_of(operand.dtype), to_string(operand.layout.strides));
    }
  }
  return text;
}

/// The offers worth compiling and timing: the likeliest, few of any one kin, and the libraries'.
std::vector<const Offer*> shortlist_of(const Task& task) {
  constexpr double kWidestMisestimate = 1.5;
  constexpr std::size_t kMostCandidates = 12;
  constexpr int kMostOfAKin = 2;
  std::vector<const Offer*> shortlist;
  std::map<std::string, int> kin_counts;
  bool one_needs_no_workspace = false;
  for (const Offer& offer : task.offers) {
    const bool is_likely = shortlist.empty() || (shortlist.size() < kMostCandidates &&
                                                 offer.seconds <= kWidestMisestimate * shortlist[0]->seconds);
    const bool is_fresh = offer.kin.empty() || kin_counts[offer.kin] < kMostOfAKin;
    const bool is_needed = offer.is_foreign() || (!one_needs_no_workspace && offer.workspace_bytes == 0);
    if (((is_likely && is_fresh) || is_needed) && (!offer.suits || offer.suits())) {
      shortlist.push_back(&offer);
      ++kin_counts[offer.kin];
      one_needs_no_workspace = one_needs_no_workspace || offer.workspace_bytes == 0;
    }
  }
  return shortlist;
}

class Chooser {
 public:
  Chooser(const Planner& planner, Loader& loader, WeightStore& store)
      : planner_(planner), loader_(loader), store_(store) {
    double weight_bytes = 0;
    for (const Task& task : planner.tasks()) {
      const Offer* const known = task.offers.size() == 1 ? task.offers.data() : remembered(task);
      shortlists_.push_back(known != nullptr ? std::vector{known} : shortlist_of(task));
      if (task.problem.inputs.size() > 1 && task.problem.inputs[1].is_constant()) {
        weight_bytes +=
            static_cast<double>(task.problem.inputs[1].size() * size_of(storage_of(task.problem.precision)));
      }
    }
    // Half of the cache serves each half of a large GPU.
    weights_are_cold_ = 2 * weight_bytes > static_cast<double>(loader.gpu().chip().cache_bytes);
  }

  const Offer& choose(std::size_t index, Tuner* tuner, bool may_time) {
    const Task& task = planner_.tasks()[index];
    const std::vector<const Offer*>& shortlist = shortlists_[index];
    const bool is_open = shortlist.size() > 1 && tuner != nullptr;
    const Offer& chosen = *shortlist[is_open ? tune(index, *tuner, may_time) : 0];
    if (task.offers.size() > 1) {
      store_.tactics.try_emplace(task.problem.node->id, memo_prefix(task) + chosen.name);
    }
    return chosen;
  }

 private:
  /// A choice holds for one shape, so the store has it after a mark of the problem.
  static std::string memo_prefix(const Task& task) { return fingerprint(signature_of(task.problem)) + ' '; }

  const Offer* remembered(const Task& task) const {
    const auto memo = store_.tactics.find(task.problem.node->id);
    const std::string prefix = memo_prefix(task);
    if (memo == store_.tactics.end() || !memo->second.starts_with(prefix)) {
      return nullptr;
    }
    const auto offer = std::ranges::find(task.offers, memo->second.substr(prefix.size()), &Offer::name);
    return offer != task.offers.end() ? &*offer : nullptr;
  }

  std::size_t tune(std::size_t index, Tuner& tuner, bool may_time) {
    const Problem& problem = planner_.tasks()[index].problem;
    const double least_seconds = shortlists_[index].front()->seconds;
    TrialGround ground(loader_, planner_.memories(), problem, weights_are_cold_);
    std::vector<Candidate> candidates;
    for (const Offer* offer : shortlists_[index]) {
      const auto prepare = [&, offer] {
        anticipate_from(index);
        return ground.prepare(*offer, least_seconds);
      };
      candidates.push_back({.name = offer->name,
                            .estimate = offer->is_foreign() ? 2 * least_seconds : offer->seconds,
                            .scratch_bytes = offer->workspace_bytes,
                            .prepare = prepare,
                            .precision = problem.precision});
    }
    const std::string key = fmt::format("{}; {}; {}", loader_.gpu().name(),
                                        weights_are_cold_ ? "cold" : "warm", signature_of(problem));
    const double progress = static_cast<double>(index) / static_cast<double>(shortlists_.size());
    return tuner.choose(problem.node->name(), key, candidates, may_time, progress);
  }

  /// Once one layer is timed the rest are likely to be, and compiling takes far longer than timing.
  void anticipate_from(std::size_t first) {
    if (std::exchange(has_anticipated_, true)) {
      return;
    }
    std::set<std::string> seen;
    for (std::size_t index = first; index < shortlists_.size(); ++index) {
      if (seen.insert(signature_of(planner_.tasks()[index].problem)).second) {
        for (const Offer* offer : shortlists_[index]) {
          loader_.anticipate(fragment_of(*offer).steps);
        }
      }
    }
  }

  const Planner& planner_;
  Loader& loader_;
  WeightStore& store_;
  std::vector<std::vector<const Offer*>> shortlists_;  ///< by task
  bool weights_are_cold_ = false;
  bool has_anticipated_ = false;
};

}  // namespace

std::vector<const Offer*> choose_offers(const Planner& planner, Loader& loader, WeightStore& store,
                                        Tuner* tuner, bool may_time) {
  Chooser chooser(planner, loader, store);
  std::vector<const Offer*> choices;
  choices.reserve(planner.tasks().size());
  for (std::size_t index = 0; index < planner.tasks().size(); ++index) {
    choices.push_back(&chooser.choose(index, tuner, may_time));
  }
  return choices;
}

}  // namespace strop::cuda
