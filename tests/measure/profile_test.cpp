#include "measure/profile.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <limits>

#include "measure/accuracy.h"
#include "measure/findings.h"

namespace strop {
namespace {

using ::testing::AllOf;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::StartsWith;

std::vector<double> shares_of(const std::vector<Timeline::Event>& events, std::size_t layers) {
  return apportion(events, layers);
}

TEST(Apportion, GivesAGapToTheLayerThatFollows) {
  EXPECT_THAT(shares_of({{0, 1, 2}, {1, 5, 6}}, 2), ElementsAre(2, 4));
}

TEST(Apportion, SharesAnOverlapEvenly) {
  EXPECT_THAT(shares_of({{0, 0, 10}, {1, 2, 8}, {2, 5, 12}}, 3), ElementsAre(5.5, 2.5, 4));
}

TEST(Apportion, SumsTheCallsOfALayerAndGivesNothingToAnIdleOne) {
  EXPECT_THAT(shares_of({{0, 0, 1}, {1, 2, 2}, {0, 3, 4}}, 3), ElementsAre(4, 0, 0));
}

constexpr Roofline kRoofline = {.flops = 100e9, .bytes_per_second = 10e9};

TimedLayer timed_layer(const std::string& name, double seconds, double flops, std::size_t weight_bytes) {
  return {.layer = {.name = name,
                    .sources = {name},
                    .type = "MatMul",
                    .flops = flops,
                    .weight_bytes = weight_bytes},
          .typical = seconds,
          .calls = 1};
}

TEST(Pace, IsJudgedByTheTighterLimit) {
  const Pace reading = pace_of(timed_layer("", 1, 4e9, 8'000'000'000), kRoofline);
  EXPECT_TRUE(reading.bound_by_memory);
  EXPECT_DOUBLE_EQ(reading.of_roofline, 0.8);
  const Pace computing = pace_of(timed_layer("", 2, 500e9, 1000), kRoofline);
  EXPECT_FALSE(computing.bound_by_memory);
  EXPECT_DOUBLE_EQ(computing.of_roofline, 2.5);
}

TEST(Pace, CountsOnlyThePartOfATableThatIsRead) {
  EXPECT_EQ(pace_of(timed_layer("", 1, 100, 1'000'000), kRoofline).bytes_per_second, 400);
}

TEST(Findings, NameTheLargestCausesInOrder) {
  const Profile profile = {
      .benchmark = {.threads = 2},
      .layers = {timed_layer("conv", 0.33, 66e9, 1000), timed_layer("fc1", 0.62, 3.1e9, 6'200'000'000),
                 timed_layer("minor", 0.05, 1, 0)},
      .roofline = kRoofline};
  EXPECT_THAT(
      findings_of(profile, 2, true),
      ElementsAre(StartsWith("62% of the time is reading the weights of fc1: 6.20 GB a run, at 10 GB/s"),
                  AllOf(StartsWith("33% of the time is arithmetic in conv"), HasSubstr("plain algorithm"))));
  EXPECT_THAT(findings_of(profile, 8, true).back(), HasSubstr("2 of the 8 cores"));
}

TEST(Findings, RecommendBf16WhereItWouldHelp) {
  Profile profile = {
      .benchmark = {.threads = 2},
      .layers = {timed_layer("conv", 0.6, 120e9, 1000), timed_layer("fc1", 0.4, 2e9, 4'000'000'000)},
      .roofline = kRoofline};
  for (TimedLayer& timed : profile.layers) {
    timed.layer.multiply_adds = timed.layer.flops / 2;
  }
  EXPECT_THAT(findings_of(profile, 2, true).back(), StartsWith("--precision bf16 could speed up 100%"));
  EXPECT_THAT(findings_of(profile, 2, false).back(), StartsWith("--precision bf16 could speed up 40%"));
  profile.layers[0].layer.precision = Precision::bf16;
  EXPECT_THAT(findings_of(profile, 2, true), Each(Not(HasSubstr("--precision"))));
}

Benchmark concluded(const std::vector<double>& latencies) {
  Series series;
  for (const double latency : latencies) {
    series.append({.runs = {{0, latency}}, .seconds = latency});
  }
  Benchmark benchmark;
  conclude_benchmark(series, benchmark);
  return benchmark;
}

TEST(Benchmark, WarnsOnlyOfRunsThatCannotBeTrusted) {
  EXPECT_THAT(concluded({100, 101, 100, 99, 100, 102}).warnings, IsEmpty());
  EXPECT_THAT(concluded({100, 100, 100, 130, 130, 130}).warnings, ElementsAre(HasSubstr("too noisy")));
  EXPECT_THAT(concluded({100, 100}).warnings, ElementsAre(HasSubstr("too few")));
}

TEST(Accuracy, MeasuresAsDefined) {
  const Tensor result = Tensor::of<float>({4}, {3, 0, 0, 4});
  const Tensor reference = Tensor::of<float>({4}, {0, 0, 0, 5});
  const auto loss = [&](const char* name) {
    return AccuracyMeasure{name, 0, 0.25}.between(result, reference);
  };
  EXPECT_EQ(loss("l0"), 0.25);
  EXPECT_EQ(loss("l1"), 1);
  EXPECT_EQ(loss("l2"), 2.5);
  EXPECT_EQ(loss("lInf"), 3);
  EXPECT_NEAR(loss("cos"), 0.2, 1e-12);
}

TEST(Accuracy, NeverPassesANan) {
  const Tensor result = Tensor::of<float>({2}, {std::numeric_limits<float>::quiet_NaN(), 1});
  for (const std::string_view name : kAccuracyMeasures) {
    const double loss = AccuracyMeasure{std::string(name)}.between(result, Tensor::of<float>({2}, {1, 1}));
    EXPECT_TRUE(std::isnan(loss) || loss == 0.5) << name;
  }
}

}  // namespace
}  // namespace strop
