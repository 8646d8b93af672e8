#include "cpu/help_policy.h"

#include <gtest/gtest.h>

namespace strop::cpu {
namespace {

/// Plays runs that take so long with and without help, and gives the share that had it.
double helped_share(HelpPolicy& policy, double helped_seconds, double seconds_alone) {
  constexpr int kRuns = 100'000;
  int helped = 0;
  for (int run = 0; run < kRuns; ++run) {
    const bool has_help = policy.wants_help();
    helped += has_help ? 1 : 0;
    if (policy.times_next_run()) {
      policy.record(has_help ? helped_seconds : seconds_alone);
    }
  }
  return static_cast<double>(helped) / kRuns;
}

TEST(HelpPolicy, FollowsTheFasterWayAsItChanges) {
  HelpPolicy policy;
  EXPECT_GT(helped_share(policy, 50e-6, 100e-6), 0.99);
  EXPECT_LT(helped_share(policy, 200e-6, 100e-6), 0.02);
  EXPECT_GT(helped_share(policy, 50e-6, 100e-6), 0.98);
}

TEST(HelpPolicy, NeverRisksALongRunAlone) {
  HelpPolicy policy;
  EXPECT_EQ(helped_share(policy, 5e-3, 80e-3), 1);
}

}  // namespace
}  // namespace strop::cpu
