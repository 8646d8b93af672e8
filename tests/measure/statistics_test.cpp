#include "measure/statistics.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <random>

namespace strop {
namespace {

TEST(Statistics, AgreeWithNumPy) {
  const Statistics summary = summarize({4, 1, 10, 2});
  EXPECT_EQ(summary.count, 4);
  EXPECT_EQ(summary.min, 1);
  EXPECT_EQ(summary.max, 10);
  EXPECT_EQ(summary.median, 3);
  EXPECT_EQ(summary.mean, 4.25);
  EXPECT_NEAR(summary.p90, 8.2, 1e-12);
  EXPECT_NEAR(summary.p99, 9.82, 1e-12);
  EXPECT_NEAR(summary.deviation, 4.031128874149275, 1e-12);
}

TEST(Statistics, OfOneSampleHaveNoSpread) {
  const Statistics summary = summarize({5});
  EXPECT_EQ(summary.p99, 5);
  EXPECT_EQ(summary.deviation, 0);
}

TEST(Statistics, BlocksAreConsecutive) {
  std::vector<double> samples(30);
  std::iota(samples.begin(), samples.end(), 0);
  EXPECT_EQ(block_medians(samples), (std::vector<double>{1, 4, 7, 10, 13, 16, 19, 22, 25, 28}));
}

TEST(Statistics, TheIntervalOfAChangeHoldsTheTruthNineteenTimesInTwenty) {
  std::mt19937 generator;
  std::lognormal_distribution<double> noise(0, 0.1);
  int hits = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    std::vector<double> before(10);
    std::vector<double> after(10);
    std::ranges::generate(before, [&] { return noise(generator); });
    std::ranges::generate(after, [&] { return 1.2 * noise(generator); });
    const Estimate change = relative_change(before, after);
    hits += change.low < 0.2 && 0.2 < change.high ? 1 : 0;
  }
  EXPECT_GE(hits, 1900);
  EXPECT_LE(hits, 1960);
}

}  // namespace
}  // namespace strop
