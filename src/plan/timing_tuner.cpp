#include "plan/timing_tuner.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/hash.h"
#include "base/stopwatch.h"
#include "base/units.h"
#include "plan/race.h"
#include "strop/cancel.h"

namespace strop {
namespace {

/// A candidate estimated at more than this many times the best is not worth packing weights for.
constexpr double kHopeless = 3;

/// The share of the budget that the first layer may use. The rest is released as the layers go by, so
/// that some is left for the last.
constexpr double kOpeningShare = 0.3;

std::string describe_showing(const Showing& showing) {
  if (showing.fate == Showing::Fate::out_of_time) {
    return "skipped: the time budget is spent";
  }
  if (showing.fate == Showing::Fate::disagreed) {
    return fmt::format("rejected: its result differs by {:.1e}", showing.error);
  }
  if (showing.runs == 0) {
    return "unopposed";
  }
  return fmt::format("{} ({} after round {})", format_seconds(showing.seconds),
                     showing.fate == Showing::Fate::finished ? "still in" : "dropped", showing.runs);
}

}  // namespace

TimingTuner::TimingTuner(Settings settings, TimingCache cache)
    : settings_(std::move(settings)), cache_(std::move(cache)) {}

std::size_t TimingTuner::choose(const std::string& layer, const std::string& problem,
                                std::span<const Candidate> candidates, bool may_time, double progress) {
  CancelScope::check();
  settings_.log("Choosing a tactic for {}", layer);
  return &choose_among(shortlist(candidates), problem, may_time, progress) - candidates.data();
}

TimingTuner::Shortlist TimingTuner::shortlist(std::span<const Candidate> candidates) const {
  // Where nothing fits the limit, the leanest must do.
  const std::size_t leanest = std::ranges::min(candidates, {}, &Candidate::scratch_bytes).scratch_bytes;
  const std::size_t limit = std::max(settings_.workspace_limit, leanest);

  Shortlist sorted;
  for (const Candidate& candidate : candidates) {
    sorted.push_back(&candidate);
  }
  std::ranges::stable_sort(sorted, {}, &Candidate::estimate);

  Shortlist kept;
  for (const Candidate* candidate : sorted) {
    if (candidate->scratch_bytes > limit) {
      settings_.log("  {:<32} skipped: needs {} of workspace", candidate->name,
                    format_bytes(candidate->scratch_bytes));
    } else if (!kept.empty() && candidate->estimate > kHopeless * kept.front()->estimate) {
      settings_.log("  {:<32} skipped: estimated at {}", candidate->name,
                    format_seconds(candidate->estimate));
    } else {
      kept.push_back(candidate);
    }
  }
  return kept;
}

const Candidate& TimingTuner::choose_among(const Shortlist& shortlist, const std::string& problem,
                                           bool may_time, double progress) {
  if (settings_.enabled && shortlist.size() > 1) {
    std::string description = settings_.build + '\n' + problem;
    for (const Candidate* candidate : shortlist) {
      description += '\n' + candidate->name;
    }
    const std::string key = fingerprint(description);

    const auto cached = std::ranges::find(shortlist, cache_.find(key).value_or(""), &Candidate::name);
    if (cached != shortlist.end()) {
      ++tally_.cached;
      settings_.log("  chose {} from the timing cache", (*cached)->name);
      return **cached;
    }
    const double allowed_seconds =
        settings_.budget * std::lerp(kOpeningShare, 1.0, progress) - tally_.seconds;
    if (may_time && allowed_seconds > 0) {
      if (listener_) {
        listener_(progress);
      }
      return time(shortlist, key, allowed_seconds);
    }
  }
  ++tally_.estimated;
  settings_.log("  chose {} by its estimate, {}", shortlist.front()->name,
                format_seconds(shortlist.front()->estimate));
  return *shortlist.front();
}

const Candidate& TimingTuner::time(const Shortlist& shortlist, const std::string& key,
                                   double allowed_seconds) {
  const Stopwatch stopwatch;
  const RaceResult result = race(shortlist, [&] { return stopwatch.seconds() > allowed_seconds; });
  ++tally_.timed;
  tally_.seconds += stopwatch.seconds();

  for (std::size_t index = 0; index < shortlist.size(); ++index) {
    settings_.log("  {:<32} estimated at {:>9}, {}", shortlist[index]->name,
                  format_seconds(shortlist[index]->estimate), describe_showing(result.showings[index]));
  }
  const Candidate& winner = *shortlist[result.winner];
  settings_.log("  chose {}", winner.name);

  // A race that was cut short is run again by the next build, which has time saved by the cache.
  if (result.showings.back().fate != Showing::Fate::out_of_time) {
    cache_.insert({key, winner.name});
  }
  return winner;
}

}  // namespace strop
