#include "cuda/chooser.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/hash.h"
#include "cuda/trial.h"
#include "plan/describe.h"
#include "strop/cancel.h"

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

/// What the store remembers of a node that no offer computes rightly. It holds for all shapes, since kernels
/// for the others would not be audited.
constexpr std::string_view kOnHost = "cpu";

class Chooser {
 public:
  Chooser(const Planner& planner, const Choosing& with) : planner_(planner), with_(with) {
    double weight_bytes = 0;
    for (const Task& task : planner.tasks()) {
      Choice& choice = choices_.emplace_back(Choice{task, signature_of(task.problem)});
      recall(choice);
      if (task.problem.inputs.size() > 1 && task.problem.inputs[1].is_constant()) {
        weight_bytes +=
            static_cast<double>(task.problem.inputs[1].size() * size_of(storage_of(task.problem.precision)));
      }
    }
    // Half of the cache serves each half of a large GPU.
    weights_are_cold_ = 2 * weight_bytes > static_cast<double>(with.loader.gpu().chip().cache_bytes);
  }

  std::vector<const Offer*> choose() && {
    for (std::size_t index = 0; index < choices_.size(); ++index) {
      if (Choice& choice = choices_[index]; choice.is_open()) {
        const bool is_contested = choice.shortlist.size() > 1 && with_.options.tuner != nullptr;
        choice.offer = choice.shortlist[is_contested ? tune(index) : 0];
      }
    }
    if (with_.may_run) {
      audit();
    }
    std::vector<const Offer*> offers;
    for (const Choice& choice : choices_) {
      remember(choice);
      offers.push_back(choice.offer);
    }
    return offers;
  }

 private:
  struct Choice {
    const Task& task;
    std::string signature;
    std::vector<const Offer*> shortlist = {};  ///< empty where the store has the answer
    const Offer* offer = nullptr;

    bool is_open() const { return !shortlist.empty(); }

    /// A choice holds for one shape, so the store has it after a mark of the problem.
    std::string memo_of(std::string_view name) const {
      return fingerprint(signature).append(" ").append(name);
    }
  };

  /// Takes the store's answer, or else opens the choice.
  void recall(Choice& choice) const {
    if (const auto memo = with_.store.tactics.find(choice.task.problem.node->id);
        memo != with_.store.tactics.end()) {
      const std::string mark = choice.memo_of("");
      const auto offer = std::ranges::find(choice.task.offers, memo->second,
                                           [&](const Offer& each) { return mark + each.name; });
      choice.offer = offer != choice.task.offers.end() ? &*offer : nullptr;
      if (choice.offer != nullptr || memo->second == kOnHost) {
        return;
      }
    }
    choice.shortlist = shortlist_of(choice.task);
  }

  /// A choice that has not been audited is not kept.
  void remember(const Choice& choice) const {
    if (choice.is_open() && with_.may_run) {
      with_.store.tactics[choice.task.problem.node->id] =
          choice.offer != nullptr ? choice.memo_of(choice.offer->name) : std::string(kOnHost);
    }
  }

  /// Like layers share one verdict. A plug-in's kernel is not run on operands that it may not expect.
  void audit() {
    std::vector<Choice*> unproven;
    for (Choice& choice : choices_) {
      if (choice.is_open() && choice.task.problem.node->as<op::Custom>() == nullptr) {
        with_.loader.anticipate(fragment_of(*choice.offer).steps);
        unproven.push_back(&choice);
      }
    }
    std::map<std::string, bool> verdicts;
    for (Choice* choice : unproven) {
      choice->offer = sound_offer(*choice, [&](const Offer& offer) {
        const auto [verdict, is_new] = verdicts.try_emplace(choice->signature + offer.name);
        if (is_new) {
          verdict->second = is_sound(choice->task.problem, offer);
        }
        return verdict->second;
      });
    }
  }

  /// The chosen offer, or else the first sound one of Strop's own. Where none is sound and the chosen one
  /// rounds its operands, that is the likelier cause, and the guard will judge it.
  static const Offer* sound_offer(const Choice& choice, const std::function<bool(const Offer&)>& passes) {
    if (passes(*choice.offer)) {
      return choice.offer;
    }
    for (const Offer* offer : choice.shortlist) {
      if (!offer->is_foreign() && passes(*offer)) {
        return offer;
      }
    }
    const Precision precision = choice.offer->precision;
    return precision == Precision::fp32 || precision == Precision::int8 ? nullptr : choice.offer;
  }

  bool is_sound(const Problem& problem, const Offer& offer) const {
    CancelScope::check();
    if (TrialGround(with_.loader, planner_.memories(), problem, false).is_sound(offer, with_.auditor)) {
      return true;
    }
    with_.options.log("{} does not give the CPU's result for {}", offer.name, problem.node->name());
    return false;
  }

  std::size_t tune(std::size_t index) {
    const Choice& choice = choices_[index];
    const Problem& problem = choice.task.problem;
    const double least_seconds = choice.shortlist.front()->seconds;
    TrialGround ground(with_.loader, planner_.memories(), problem, weights_are_cold_);
    std::vector<Candidate> candidates;
    for (const Offer* offer : choice.shortlist) {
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
    const std::string key = fmt::format("{}; {}; {}", with_.loader.gpu().name(),
                                        weights_are_cold_ ? "cold" : "warm", choice.signature);
    const double progress = static_cast<double>(index) / static_cast<double>(choices_.size());
    return with_.options.tuner->choose(problem.node->name(), key, candidates, with_.may_run, progress);
  }

  /// Once one layer is timed the rest are likely to be, and compiling takes far longer than timing.
  void anticipate_from(std::size_t first) {
    if (std::exchange(has_anticipated_, true)) {
      return;
    }
    std::set<std::string> seen;
    for (const Choice& choice : std::span(choices_).subspan(first)) {
      if (choice.is_open() && seen.insert(choice.signature).second) {
        for (const Offer* offer : choice.shortlist) {
          with_.loader.anticipate(fragment_of(*offer).steps);
        }
      }
    }
  }

  const Planner& planner_;
  const Choosing& with_;
  std::vector<Choice> choices_;  ///< by task
  bool weights_are_cold_ = false;
  bool has_anticipated_ = false;
};

}  // namespace

std::vector<const Offer*> choose_offers(const Planner& planner, const Choosing& with) {
  return Chooser(planner, with).choose();
}

}  // namespace strop::cuda
