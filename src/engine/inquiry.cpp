#include "engine/inquiry.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <numeric>
#include <utility>

#include "engine/precision_report.h"

namespace strop {
namespace {

/// The search aims below the tolerance, since it fits its answer to the few inputs that it sees.
constexpr double kAim = 0.8;
constexpr std::size_t kMostBatchesInSearch = 2;
constexpr int kMostSearches = 4;

/// No rounding explains an error of this many times the tolerance; an overflow does.
constexpr double kRuinous = 10;

std::string describe_harm(double error) {
  return std::isfinite(error) ? "an error of " + format_error(error) : "NaN or infinity";
}

std::string reason_for(const Culprit& culprit) {
  const std::string harm = describe_harm(culprit.error);
  return culprit.group == 1
             ? "it causes " + harm
             : fmt::format("it is one of {} layers that together cause {}", culprit.group, harm);
}

class Inquiry {
 public:
  Inquiry(const Charge& charge, Evidence& evidence, const GuardSetting& setting)
      : charge_(charge), evidence_(evidence), setting_(setting), rounds_(charge.suspects.size(), true) {}

  Verdict run() && {
    PrecisionCheck check = {
        .subject = charge_.subject, .inputs = evidence_.describe(), .tolerance = charge_.tolerance};
    measure();
    excuse_unstable();
    check.unguarded_error = worst_error();
    for (int searches = 0; searches < kMostSearches && worst_error() > charge_.tolerance; ++searches) {
      const std::vector<Culprit> culprits =
          search(worst_batches(), kAim * charge_.tolerance, charge_.most_trials);
      if (culprits.empty()) {
        break;
      }
      spare(culprits, "");
    }
    for (std::size_t index = 0; index < errors_.size(); ++index) {
      const double error = errors_[index];
      if (!batches()[index].doubtful || error <= kRuinous * charge_.tolerance) {
        continue;
      }
      if ((charge_.can_overflow || std::isinf(error)) && insure(index)) {
        check.unguarded_error = std::max(check.unguarded_error, error);
      } else {
        note_doubt(index, check);
      }
    }
    check.error = worst_error();
    if (check.error > charge_.tolerance) {
      setting_.warn(check.notes.emplace_back(
          fmt::format("The error in {} is {}, over the tolerance of {:.2g}, and no layer that the guard may "
                      "change is to blame.",
                      charge_.subject, format_error(check.error), charge_.tolerance)));
    }
    for (const auto& [suspect, reason] : reasons_) {
      check.fallbacks.push_back({charge_.suspects[suspect].name, charge_.remedy, reason});
    }
    // Nothing is timed inside a run, which is where a graph with an example is guarded.
    check.slowdown = reasons_.empty() || setting_.example ? 0 : time_slowdown();
    check.notes.insert(check.notes.begin(), evidence_.notes().begin(), evidence_.notes().end());
    return {std::move(rounds_), std::move(check)};
  }

 private:
  std::vector<Batch>& batches() const { return evidence_.batches(); }

  std::shared_ptr<Rehearsal> rehearse(const std::vector<bool>& rounds) const {
    setting_.poll();
    return charge_.rehearse(rounds);
  }

  void measure() {
    const std::shared_ptr<Rehearsal> build = rehearse(rounds_);
    errors_.clear();
    for (const Batch& batch : batches()) {
      errors_.push_back(evidence_.error_of(*build, batch));
      setting_.log("  {} on {}: {}", charge_.subject, batch.name, format_error(errors_.back()));
    }
  }

  void excuse_unstable() {
    const std::size_t known_notes = evidence_.notes().size();
    for (std::size_t index = 0; index < errors_.size(); ++index) {
      if (errors_[index] > charge_.tolerance) {
        evidence_.excuse_unstable(batches()[index], charge_.tolerance);
      }
    }
    if (evidence_.notes().size() > known_notes) {
      measure();
    }
  }

  double binding_error(std::size_t batch) const { return batches()[batch].doubtful ? 0 : errors_[batch]; }

  double worst_error() const { return binding_error(worst_batches().front()); }

  /// The worst of all, and those after it that fail too.
  std::vector<std::size_t> worst_batches() const {
    std::vector<std::size_t> order(errors_.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(), [&](std::size_t batch) { return binding_error(batch); });
    order.resize(std::min(order.size(), kMostBatchesInSearch));
    while (order.size() > 1 && binding_error(order.back()) <= charge_.tolerance) {
      order.pop_back();
    }
    return order;
  }

  /// Among the suspects that still round.
  std::vector<Culprit> search(const std::vector<std::size_t>& judged, double limit, int most_trials) const {
    std::vector<std::size_t> open;
    for (std::size_t suspect = 0; suspect < rounds_.size(); ++suspect) {
      if (rounds_[suspect]) {
        open.push_back(suspect);
      }
    }
    int trials = 0;
    const auto error_of = [&](const std::vector<bool>& flags) {
      std::vector<bool> rounds = rounds_;
      for (std::size_t index = 0; index < open.size(); ++index) {
        rounds[open[index]] = flags[index];
      }
      const std::shared_ptr<Rehearsal> build = rehearse(rounds);
      double worst = 0;
      for (const std::size_t batch : judged) {
        worst = std::max(worst, evidence_.error_of(*build, batches()[batch]));
      }
      ++trials;
      return worst;
    };
    std::vector<Culprit> culprits = find_culprits(open.size(), error_of, limit, most_trials);
    for (Culprit& culprit : culprits) {
      culprit.suspect = open[culprit.suspect];
    }
    setting_.log("  {} trials blame {} of {} layers", trials, culprits.size(), open.size());
    return culprits;
  }

  void spare(const std::vector<Culprit>& culprits, const std::string& occasion) {
    for (const Culprit& culprit : culprits) {
      rounds_[culprit.suspect] = false;
      reasons_[culprit.suspect] = reason_for(culprit) + occasion;
    }
    measure();
  }

  /// Mends a doubtful batch if that is cheap, and tells whether it did.
  bool insure(std::size_t batch) {
    const std::vector<Culprit> culprits =
        search({batch}, kRuinous * charge_.tolerance / 2, charge_.most_trials / 2);
    const auto costly = std::ranges::count_if(
        culprits, [&](const Culprit& culprit) { return charge_.suspects[culprit.suspect].is_costly; });
    const auto affordable =
        std::max<std::ptrdiff_t>(2, std::ranges::count_if(charge_.suspects, &Suspect::is_costly) / 10);
    if (culprits.empty() || costly > affordable) {
      return false;
    }
    spare(culprits, " on inputs from " + batches()[batch].name);
    return true;
  }

  void note_doubt(std::size_t batch, PrecisionCheck& check) const {
    const std::string& note = check.notes.emplace_back(
        fmt::format("Inputs from {} give {} in {}, but the model seems to be meant "
                    "for smaller ones. If it is not, give samples.",
                    batches()[batch].name, describe_harm(errors_[batch]), charge_.subject));
    if (std::isinf(errors_[batch])) {
      setting_.warn(note);
    }
  }

  /// By the quickest of a few runs, in turns. The spared layers are not tuned, so it errs on the high side.
  double time_slowdown() const {
    constexpr int kRounds = 6;
    const std::array builds = {rehearse(std::vector<bool>(rounds_.size(), true)), rehearse(rounds_)};
    std::array<double, 2> quickest = {};
    quickest.fill(std::numeric_limits<double>::infinity());
    for (std::size_t turn = 0; turn < kRounds * builds.size(); ++turn) {
      quickest[turn % 2] = std::min(quickest[turn % 2], evidence_.seconds_of(*builds[turn % 2]));
    }
    return std::max(quickest[1] / quickest[0] - 1, 0.0);
  }

  const Charge& charge_;
  Evidence& evidence_;
  const GuardSetting& setting_;
  std::vector<bool> rounds_;
  std::vector<double> errors_;                  ///< by batch, as `rounds_` stands
  std::map<std::size_t, std::string> reasons_;  ///< by spared suspect
};

}  // namespace

Verdict inquire(const Charge& charge, Evidence& evidence, const GuardSetting& setting) {
  return Inquiry(charge, evidence, setting).run();
}

std::string unchecked_note(const std::string& subject) {
  return fmt::format(
      "{} is not used, since it could not be checked. Give samples or shapes, or turn the guard off.",
      subject);
}

double default_tolerance(Precision precision) {
  switch (precision) {
    case Precision::fp32:
      return 5e-5;  // half of what is promised, since the model's own runtime rounds too
    case Precision::tf32:
    case Precision::fp16:
      return 0.01;
    case Precision::bf16:
      return 0.03;
    case Precision::int8:
      return 0.12;
  }
  return 0;
}

}  // namespace strop
