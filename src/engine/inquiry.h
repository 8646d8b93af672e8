#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "engine/evidence.h"
#include "plan/culprits.h"

namespace strop {

/// A layer that rounds, and could be spared that.
struct Suspect {
  std::string name;
  /// Whether sparing it costs time worth counting.
  bool is_costly = true;
};

/// One way of rounding, on trial.
struct Charge {
  std::string subject;
  /// What a culprit is given instead.
  std::string remedy;
  double tolerance = 0;
  std::vector<Suspect> suspects;
  /// The watched graph, built so that only the flagged suspects round.
  std::function<std::shared_ptr<Rehearsal>(const std::vector<bool>& rounds)> rehearse;
  int most_trials = 0;
  bool can_overflow = false;
};

struct Verdict {
  /// For each suspect, whether it may go on rounding.
  std::vector<bool> rounds;
  /// Has a fallback for each of the others, in their order.
  PrecisionCheck check;
};

/// Spares the fewest suspects that it takes to meet the tolerance. The evidence has at least one batch.
///
/// A doubtful batch counts only where an overflow seems to ruin it, and sparing a few layers mends it.
Verdict inquire(const Charge& charge, Evidence& evidence, const GuardSetting& setting);

/// What to say where the evidence has no batch, and so nothing is allowed to round.
std::string unchecked_note(const std::string& subject);

/// The relative error that the guard allows each output, unless the user says otherwise.
double default_tolerance(Precision precision);

}  // namespace strop
