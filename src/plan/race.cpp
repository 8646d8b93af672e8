#include "plan/race.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <utility>

#include "base/stopwatch.h"

namespace strop {
namespace {

/// A challenger must take less than this share of the favourite's time.
constexpr double kMargin = 0.97;

// Quick layers are the noisiest and the cheapest to repeat, so they get more rounds.
constexpr int kFewestRounds = 4;
constexpr int kMostRounds = 40;
constexpr double kRaceSeconds = 0.02;

/// How many times the leader's time a candidate may take and stay in, after so many rounds.
double allowed_lag(int rounds) {
  if (rounds == 1) {
    return 2;
  }
  return rounds < kFewestRounds ? 1.25 : 1.15;
}

/// How far a layer's result may be from that of a plain sum in float32.
double tolerance_of(Precision precision) {
  switch (precision) {
    case Precision::tf32:
    case Precision::fp16:
      return 4e-3;
    case Precision::bf16:
      return 2e-2;
    default:
      return 5e-5;  // half of what a whole network may differ by
  }
}

/// The L2 norm of the difference over that of `expected`. Infinities and NaNs must match exactly.
double relative_distance(std::span<const float> actual, std::span<const float> expected) {
  if (actual.size() != expected.size()) {
    return std::numeric_limits<double>::infinity();
  }
  double difference = 0;
  double size = std::numeric_limits<double>::min();
  for (std::size_t at = 0; at < actual.size(); ++at) {
    const double wanted = expected[at];
    if (std::isfinite(wanted)) {
      difference += (actual[at] - wanted) * (actual[at] - wanted);
      size += wanted * wanted;
    } else if (actual[at] != wanted && !(std::isnan(wanted) && std::isnan(actual[at]))) {
      return std::numeric_limits<double>::infinity();
    }
  }
  return std::sqrt(difference / size);
}

class Race {
 public:
  explicit Race(std::size_t candidate_count) : showings_(candidate_count), trials_(candidate_count) {}

  /// The first run touches fresh memory, so it gives the result to compare but no time.
  void enter(std::size_t index, const Candidate& candidate, double tolerance) {
    std::unique_ptr<Trial> trial = candidate.prepare();
    trial->time();
    if (index == 0) {
      expected_.assign(trial->result().begin(), trial->result().end());
    }
    Showing& showing = showings_[index];
    showing.handicap = candidate.handicap;
    showing.error = index == 0 ? 0 : relative_distance(trial->result(), expected_);
    showing.fate = showing.error <= tolerance ? Showing::Fate::finished : Showing::Fate::disagreed;
    if (showing.fate == Showing::Fate::finished) {
      trials_[index] = std::move(trial);
    }
  }

  bool contested() const {
    return std::ranges::count(showings_, Showing::Fate::finished, &Showing::fate) > 1;
  }

  void run_round() {
    for (std::size_t index = 0; index < trials_.size(); ++index) {
      if (trials_[index]) {
        showings_[index].seconds = std::min(showings_[index].seconds, trials_[index]->time());
        ++showings_[index].runs;
      }
    }
  }

  /// The favourite has the first rounds in full, so that one disturbance cannot unseat it.
  void drop_laggards(int rounds) {
    const double cutoff = showings_[leader()].score() * allowed_lag(rounds);
    for (std::size_t index = rounds < kFewestRounds ? 1 : 0; index < trials_.size(); ++index) {
      if (trials_[index] && showings_[index].score() > cutoff) {
        showings_[index].fate = Showing::Fate::fell_behind;
        trials_[index].reset();
      }
    }
  }

  RaceResult result() const {
    const bool clear = showings_[leader()].score() < kMargin * showings_.front().score();
    return {.winner = clear ? leader() : 0, .showings = showings_};
  }

 private:
  std::size_t leader() const {
    return std::ranges::min_element(showings_, {}, &Showing::score) - showings_.begin();
  }

  std::vector<Showing> showings_;
  std::vector<std::unique_ptr<Trial>> trials_;  ///< null for a candidate that is out
  std::vector<float> expected_;
};

}  // namespace

RaceResult race(std::span<const Candidate* const> candidates, const std::function<bool()>& out_of_time) {
  Race field(candidates.size());
  for (std::size_t index = 0; index < candidates.size() && !out_of_time(); ++index) {
    field.enter(index, *candidates[index],
                std::max(tolerance_of(candidates[0]->precision), tolerance_of(candidates[index]->precision)));
  }
  const Stopwatch stopwatch;
  for (int round = 1; round <= kMostRounds && field.contested(); ++round) {
    field.run_round();
    field.drop_laggards(round);
    if (round >= kFewestRounds && stopwatch.seconds() > kRaceSeconds) {
      break;
    }
  }
  return field.result();
}

}  // namespace strop
