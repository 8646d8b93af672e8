#include "cpu/help_policy.h"

#include <algorithm>
#include <utility>

namespace strop::cpu {
namespace {

constexpr std::int64_t kLeastSampledRuns = 4;
constexpr double kLeastSampledSeconds = 300e-6;

/// Runs that take this long with help are never tried alone: help costs them little, and a trial that came
/// while the workers were still starting would cost them much.
constexpr double kLongRun = 250e-6;

/// Running alone must win by this much. A tie may only mean that the workers have yet to arrive.
constexpr double kHandicapAlone = 1.08;

/// Trials are so far apart that the slower way wastes this share of the time at most.
constexpr double kMostWaste = 0.005;
constexpr double kLeastSamplesBetweenTrials = 20;

}  // namespace

void HelpPolicy::record(double seconds) {
  sample_ = {sample_.runs + 1, sample_.seconds + seconds,
             std::min(sample_.best, helped_ ? seconds : seconds * kHandicapAlone)};
  if (sample_.runs < kLeastSampledRuns || sample_.seconds < kLeastSampledSeconds) {
    return;
  }
  const Sample sample = std::exchange(sample_, {});
  if (time_to_beat_ == 0) {
    if (!helped_ || sample.best < kLongRun) {
      time_to_beat_ = sample.best;
      helped_ = !helped_;
    }
    return;
  }
  const double incumbent = std::exchange(time_to_beat_, 0);
  if (sample.best > incumbent) {
    helped_ = !helped_;
  }
  // After a change, the next trial comes soon, in case this one met a passing disturbance.
  const double samples = std::max((sample.best / incumbent - 1) / kMostWaste, kLeastSamplesBetweenTrials);
  runs_until_trial_ = sample.runs * static_cast<std::int64_t>(samples);
}

}  // namespace strop::cpu
