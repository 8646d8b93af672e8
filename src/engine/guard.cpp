#include "engine/guard.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <utility>

#include "base/convert.h"
#include "base/error.h"
#include "base/half.h"
#include "engine/inquiry.h"
#include "plan/deviation.h"

namespace strop {
namespace {

constexpr int kMostFloatTrials = 160;
constexpr int kMostTrialsOfSums = 24;

/// The float precision that rounds most among those that the policy permits and the device has.
Precision coarsest_of(const PrecisionPolicy& policy, const Device& device) {
  const std::vector<Precision> offered = device.precisions();
  Precision coarsest = policy.general.precision;
  for (const auto& [id, permit] : policy.exceptions) {
    if (permit.precision != Precision::int8 && std::ranges::count(offered, permit.precision) > 0) {
      coarsest =
          default_tolerance(permit.precision) > default_tolerance(coarsest) ? permit.precision : coarsest;
    }
  }
  return coarsest;
}

bool handles_floats(const Node& node) {
  const auto has_floats = [](const std::vector<Value*>& values) {
    return std::ranges::count(values, DType::f32, &Value::dtype) > 0;
  };
  return !is_dynamic(node.op) && (has_floats(node.inputs) || has_floats(node.outputs));
}

/// Keeps what each node has had chosen and packed in each precision, so that no trial packs it again.
class PackedNodes {
 public:
  void add(const WeightStore& store, const PrecisionPolicy& policy) {
    for (const Precision precision : precisions_in(policy)) {
      copy_nodes(store, stores_[precision],
                 [&](std::int64_t id) { return policy.of(id).precision == precision; });
    }
  }

  /// A trial's tactics are not kept, since they follow from its own policy.
  void add(const Rehearsal& build) {
    WeightStore store = build.store();
    store.tactics.clear();
    add(store, build.policy());
  }

  WeightStore under(const PrecisionPolicy& policy) const {
    WeightStore store;
    for (const auto& entry : stores_) {
      copy_nodes(entry.second, store,
                 [&](std::int64_t id) { return policy.of(id).precision == entry.first; });
    }
    return store;
  }

 private:
  static std::set<Precision> precisions_in(const PrecisionPolicy& policy) {
    std::set<Precision> precisions = {policy.general.precision};
    for (const auto& [id, permit] : policy.exceptions) {
      precisions.insert(permit.precision);
    }
    return precisions;
  }

  std::map<Precision, WeightStore> stores_;
};

class FloatGuard {
 public:
  FloatGuard(const Graph& graph, PrecisionPolicy policy, const WeightStore& store,
             const GuardSetting& setting)
      : setting_(setting),
        policy_(std::move(policy)),
        precision_(coarsest_of(policy_, *setting.device)),
        watched_(watch(graph, precision_)),
        tuned_(store.tactics) {
    packed_.add(store, policy_);
    std::ranges::copy_if(all_nodes(*watched_.graph), std::back_inserter(suspects_),
                         [&](const Node* node) { return is_suspect(*node); });
  }

  const PrecisionPolicy& policy() const { return policy_; }

  PrecisionCheck run() {
    const PrecisionPolicy exact = {.general = {.plain_sums = of_sums()}};
    Evidence evidence(watched_, precision_, setting_, exact, packed_.under(exact));
    if (evidence.batches().empty()) {
      return give_up(evidence);
    }
    packed_.add(evidence.reference());

    Charge charge = {.subject = subject(),
                     .remedy = of_sums() ? "plain sums" : "fp32",
                     .tolerance = tolerance(),
                     .most_trials = of_sums() ? kMostTrialsOfSums : kMostFloatTrials,
                     .can_overflow = precision_ == Precision::fp16};
    for (const Node* node : suspects_) {
      charge.suspects.push_back({node->name(), sums_products(*node)});
    }
    charge.rehearse = [&](const std::vector<bool>& rounds) { return rehearse(sparing(rounds)); };
    Verdict verdict = inquire(charge, evidence, setting_);

    policy_ = sparing(verdict.rounds);
    std::vector<const Node*> spared;
    for (std::size_t index = 0; index < suspects_.size(); ++index) {
      if (!verdict.rounds[index]) {
        spared.push_back(suspects_[index]);
      }
    }
    if (precision_ == Precision::fp16 && !spared.empty()) {
      explain_overflows(spared, evidence, verdict.check);
    }
    return std::move(verdict.check);
  }

 private:
  bool of_sums() const { return precision_ == Precision::fp32; }

  std::string subject() const { return of_sums() ? "fast sums" : std::string(name_of(precision_)); }

  /// In a quantised graph any rounding tips some codes over, which is as much error as those codes have.
  double tolerance() const {
    return setting_.request.tolerance.value_or(
        default_tolerance(rounds_activations(*watched_.graph) ? Precision::int8 : precision_));
  }

  bool is_suspect(const Node& node) const {
    const Permit& permit = policy_.of(node.id);
    if (of_sums()) {
      return sums_products(node) && !permit.plain_sums;
    }
    return handles_floats(node) && permit.precision != Precision::fp32 &&
           !setting_.request.forced_on(node.sources);
  }

  PrecisionPolicy sparing(const std::vector<bool>& rounds) const {
    PrecisionPolicy policy = policy_;
    for (std::size_t index = 0; index < suspects_.size(); ++index) {
      if (!rounds[index]) {
        policy.exceptions[suspects_[index]->id] = {.plain_sums = of_sums()};
      }
    }
    return policy;
  }

  std::shared_ptr<Rehearsal> rehearse(PrecisionPolicy policy) {
    if (const std::shared_ptr<Rehearsal> last = std::exchange(latest_, nullptr)) {
      packed_.add(*last);
    }
    // A layer whose tactic is still to be chosen may come to round, whatever an estimate says now.
    for (const Node* node : suspects_) {
      if (Permit permit = policy.of(node->id);
          permit.precision != Precision::fp32 && !tuned_.contains(node->id)) {
        permit.strict = true;
        policy.exceptions[node->id] = permit;
      }
    }
    latest_ = std::make_shared<Rehearsal>(watched_.graph, *setting_.device, setting_.threads, policy,
                                          packed_.under(policy));
    return latest_;
  }

  PrecisionCheck give_up(const Evidence& evidence) {
    PrecisionCheck check = {.subject = subject(), .tolerance = tolerance(), .notes = evidence.notes()};
    if (!of_sums() && !suspects_.empty()) {
      policy_.general = {};
      check.notes.push_back(unchecked_note(subject()));
      setting_.warn(check.notes.back());
    }
    return check;
  }

  /// Adds to each reason the largest number that the layer meets, where fp16 cannot hold it.
  void explain_overflows(const std::vector<const Node*>& spared, Evidence& evidence,
                         PrecisionCheck& check) const {
    std::vector<const Value*> values;
    std::vector<std::size_t> owners;
    for (std::size_t index = 0; index < spared.size(); ++index) {
      for (const std::vector<Value*>* side : {&spared[index]->inputs, &spared[index]->outputs}) {
        std::ranges::copy_if(*side, std::back_inserter(values), [&](const Value* value) {
          return value->dtype == DType::f32 && watched_.graph->owns(value);
        });
      }
      owners.resize(values.size(), index);
    }
    Rehearsal tapped(with_outputs(*watched_.graph, values), *setting_.device, setting_.threads, {},
                     packed_.under({}));
    std::vector<double> largest(spared.size());
    for (const Batch& batch : evidence.batches()) {
      const std::vector<Tensor> results = tapped.run(batch.samples.front());
      for (std::size_t index = 0; index < values.size(); ++index) {
        double& of_owner = largest[owners[index]];
        of_owner = std::max(of_owner, census_of(results[watched_.demands.size() + index]).largest_result);
      }
    }
    for (std::size_t index = 0; index < spared.size(); ++index) {
      if (largest[index] > kLargestHalf) {
        check.fallbacks[index].reason +=
            fmt::format("; its numbers reach {:.2g} and overflow fp16", largest[index]);
      }
    }
  }

  const GuardSetting& setting_;
  PrecisionPolicy policy_;
  Precision precision_;
  Watched watched_;
  std::map<std::int64_t, std::string> tuned_;
  PackedNodes packed_;
  std::shared_ptr<Rehearsal> latest_;
  std::vector<const Node*> suspects_;
};

/// Only products with constant weights have fast sums, and only on the CPU. In a quantised graph they can
/// change no more than which way a tie rounds.
bool may_have_fast_sums(const Graph& graph, const Device& device) {
  const auto has_weights = [](const Node* node) { return sums_products(*node) && node->inputs[1]->constant; };
  return device.accelerator() == nullptr && std::ranges::any_of(all_nodes(graph), has_weights) &&
         !rounds_activations(graph);
}

}  // namespace

std::optional<PrecisionCheck> guard_floats(const Graph& graph, PrecisionPolicy& policy, WeightStore& store,
                                           const GuardSetting& setting) {
  const bool is_full = coarsest_of(policy, *setting.device) == Precision::fp32;
  if (!setting.request.guard || (is_full && !may_have_fast_sums(graph, *setting.device))) {
    return std::nullopt;
  }
  FloatGuard guard(graph, policy, store, setting);
  PrecisionCheck check = guard.run();

  WeightStore unchanged;
  copy_nodes(store, unchanged, [&](std::int64_t id) { return policy.of(id) == guard.policy().of(id); });
  store = std::move(unchanged);
  policy = guard.policy();
  return check;
}

}  // namespace strop
