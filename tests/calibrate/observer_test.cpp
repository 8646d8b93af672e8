#include "calibrate/observer.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <random>

namespace strop::calibration {
namespace {

using testing::ElementsAre;
using testing::FloatEq;

constexpr std::array kAllMethods = {RangeMethod::min_max, RangeMethod::percentile, RangeMethod::entropy,
                                    RangeMethod::least_error};

Tensor column(const std::vector<float>& values) {
  return Tensor::of({std::ssize(values), 1}, values);
}

template <class Distribution>
std::vector<float> drawn(Distribution distribution, std::size_t count) {
  std::mt19937 engine(1);
  std::vector<float> values(count);
  std::ranges::generate(values, [&] { return distribution(engine); });
  return values;
}

Range range_of(const std::vector<float>& values, RangeMethod method) {
  Observer observer;
  observer.observe(column(values));
  return observer.summary(method).value().range;
}

TEST(Observer, SumsUpEachChannel) {
  Observer observer;
  observer.observe(Tensor::of<float>({2, 2}, {1, -4, 3, 0}));
  observer.observe(Tensor::zeros(DType::f32, {0, 2}));
  observer.observe(Tensor::of<float>({1, 2, 2}, {5, 2, 7, 2}));
  const Activation seen = observer.summary(RangeMethod::min_max).value();
  EXPECT_EQ(seen.range, (Range{-4, 7}));
  EXPECT_THAT(seen.channels.low, ElementsAre(1, -4));
  EXPECT_THAT(seen.channels.high, ElementsAre(7, 2));
  EXPECT_THAT(seen.channels.mean, ElementsAre(4, 0));
  EXPECT_THAT(seen.channels.deviation, ElementsAre(FloatEq(std::sqrt(5.0F)), FloatEq(std::sqrt(6.0F))));
  EXPECT_THAT(seen.channels.peak, ElementsAre(5, 3));
}

TEST(Observer, MeasuresHowAlikeNeighboursAre) {
  std::vector<float> values = drawn(std::normal_distribution<float>(), 50'000);
  for (std::size_t i = 1; i < values.size(); ++i) {
    values[i] += 0.8F * values[i - 1];
  }
  Observer observer;
  observer.observe(column(values));
  EXPECT_NEAR(observer.summary(RangeMethod::min_max).value().correlation, 0.8, 0.02);
}

TEST(Observer, GivesNothingWithoutFiniteValues) {
  EXPECT_FALSE(Observer().summary(RangeMethod::min_max));
  for (const float value : {INFINITY, -INFINITY, NAN}) {
    Observer observer;
    observer.observe(column({1, value}));
    observer.observe(column({1, 2}));
    EXPECT_FALSE(observer.summary(RangeMethod::min_max));
  }
}

TEST(Ranges, HoldZeroAndStayWithinTheExtremes) {
  for (const RangeMethod method : kAllMethods) {
    EXPECT_EQ(range_of({0, 0}, method), (Range{0, 0}));
    EXPECT_EQ(range_of({3, 3}, method), (Range{0, 3}));
    EXPECT_EQ(range_of({-3e38F, 3e38F}, method), (Range{-3e38F, 3e38F}));
    EXPECT_EQ(range_of({-1e-44F}, method), (Range{-1e-44F, 0}));
  }
}

TEST(Ranges, DoNotDependOnTheOrderOfSamples) {
  const Tensor narrow = column(drawn(std::normal_distribution<float>(0, 0.01F), 5000));
  const Tensor wide = column(drawn(std::exponential_distribution<float>(1), 200'000));
  Observer rising;
  Observer falling;
  rising.observe(narrow);
  rising.observe(wide);
  falling.observe(wide);
  falling.observe(narrow);
  for (const RangeMethod method : kAllMethods) {
    EXPECT_EQ(rising.summary(method).value().range, falling.summary(method).value().range);
  }
}

TEST(Ranges, PercentileClipsOneValueInAHundredThousand) {
  std::vector<float> values = drawn(std::uniform_real_distribution<float>(-1, 1), 250'000);
  values.insert(values.end(), {30, 20, 10});
  const Range range = range_of(values, RangeMethod::percentile);
  EXPECT_NEAR(range.low, -1, 1e-3);
  EXPECT_NEAR(range.high, 10, 0.01);
}

// The error is t^2 / (12 * 255^2) + 2 exp(-t), which is least at t = 11.15.
TEST(Ranges, LeastErrorFindsTheOptimumOfAnExponential) {
  constexpr int kCount = 2'000'000;
  std::vector<float> quantiles(kCount);
  for (int i = 0; i < kCount; ++i) {
    quantiles[i] = static_cast<float>(-std::log((i + 0.5) / kCount));
  }
  EXPECT_NEAR(range_of(quantiles, RangeMethod::least_error).high, 11.15, 0.15);
}

TEST(Ranges, EntropyDropsALoneOutlierButKeepsAnEvenSpread) {
  std::vector<float> normal = drawn(std::normal_distribution<float>(), 100'000);
  normal.push_back(60);
  EXPECT_THAT(range_of(normal, RangeMethod::entropy).high, testing::AllOf(testing::Gt(3), testing::Lt(6)));
  EXPECT_GT(range_of(drawn(std::uniform_real_distribution<float>(), 100'000), RangeMethod::entropy).high,
            0.99);
}

}  // namespace
}  // namespace strop::calibration
