#include "measure/statistics.h"

#include <gtest/gtest.h>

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

}  // namespace
}  // namespace strop
