#pragma once

#include <cstdint>
#include <limits>

namespace strop::cpu {

/// Decides whether short runs are worth sharing with other threads. That depends on what no plan can know:
/// how far apart the cores lie, which on a virtual machine changes by the second, and whether workers have
/// fallen asleep between runs. So now and then it times a few runs each way, and keeps to the faster. Results
/// are the same either way.
class HelpPolicy {
 public:
  bool wants_help() const { return helped_; }

  /// Counts a run that is about to start, and says whether it should be timed and recorded.
  bool times_next_run() { return --runs_until_trial_ < 0; }

  void record(double seconds);

 private:
  /// Some consecutive runs of one kind. The first are slow, while workers wake and caches fill.
  struct Sample {
    std::int64_t runs = 0;
    double seconds = 0;
    double best = std::numeric_limits<double>::infinity();
  };

  bool helped_ = true;
  std::int64_t runs_until_trial_ = 0;
  Sample sample_;
  double time_to_beat_ = 0;  ///< zero unless the other way is on trial
};

}  // namespace strop::cpu
