#pragma once

#include <cstddef>
#include <functional>
#include <limits>
#include <span>
#include <string>
#include <vector>

#include "base/log.h"
#include "plan/timing_cache.h"
#include "plan/tuner.h"

namespace strop {

/// Chooses by cached timings, or else by timing, or else by estimate. Not for several threads at once.
class TimingTuner : public Tuner {
 public:
  struct Settings {
    /// If false, neither timing nor the cache counts.
    bool enabled = true;
    /// The seconds that all timing together may take.
    double budget = std::numeric_limits<double>::infinity();
    std::size_t workspace_limit = std::numeric_limits<std::size_t>::max();
    /// Identifies the code that is timed.
    std::string build;
    Log log;
  };

  /// How the choices so far were made.
  struct Tally {
    int timed = 0;
    int cached = 0;
    int estimated = 0;
    double seconds = 0;  ///< spent on timing
  };

  TimingTuner(Settings settings, TimingCache cache);

  std::size_t choose(const std::string& layer, const std::string& problem,
                     std::span<const Candidate> candidates, bool may_time, double progress) override;

  /// `listener` hears the progress before each layer that is timed.
  void on_progress(std::function<void(double)> listener) { listener_ = std::move(listener); }

  const TimingCache& cache() const { return cache_; }
  const Tally& tally() const { return tally_; }

 private:
  using Shortlist = std::vector<const Candidate*>;

  /// Those worth timing, by estimate; never none.
  Shortlist shortlist(std::span<const Candidate> candidates) const;

  const Candidate& choose_among(const Shortlist& shortlist, const std::string& problem, bool may_time,
                                double progress);
  const Candidate& time(const Shortlist& shortlist, const std::string& key, double allowed_seconds);

  Settings settings_;
  TimingCache cache_;
  Tally tally_;
  std::function<void(double)> listener_;
};

}  // namespace strop
