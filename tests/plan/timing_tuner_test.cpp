#include "plan/timing_tuner.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <limits>

namespace strop {
namespace {

/// A tactic that only claims to take time.
struct Pretender {
  std::string name;
  double estimate = 1;
  std::vector<double> times = {1};  ///< of each run in turn; the last repeats
  float result = 1;
  std::size_t scratch_bytes = 0;
  Precision precision = Precision::fp32;
  double handicap = 1;
};

class PretendTrial : public Trial {
 public:
  PretendTrial(Pretender pretender, std::string& order) : pretender_(std::move(pretender)), order_(order) {}

  double time() override {
    order_ += pretender_.name;
    return pretender_.times[std::min(runs_++, pretender_.times.size() - 1)];
  }

  std::span<const float> result() const override { return {&pretender_.result, 1}; }

 private:
  Pretender pretender_;
  std::string& order_;
  std::size_t runs_ = 0;
};

class Tuning : public testing::Test {
 protected:
  std::string choose(TimingTuner& tuner, const std::vector<Pretender>& pretenders, bool may_time = true,
                     const std::string& problem = "problem") {
    std::vector<Candidate> candidates;
    candidates.reserve(pretenders.size());
    for (const Pretender& pretender : pretenders) {
      candidates.push_back({pretender.name, pretender.estimate, pretender.scratch_bytes,
                            [&] { return std::make_unique<PretendTrial>(pretender, order_); },
                            pretender.precision, pretender.handicap});
    }
    order_.clear();
    return candidates[tuner.choose("layer", problem, candidates, may_time, 0)].name;
  }

  std::string choose(const std::vector<Pretender>& pretenders, TimingTuner::Settings settings = {}) {
    settings.log = Log([this](std::string_view line) { story_ += std::string(line) + '\n'; });
    TimingTuner tuner(settings, {});
    return choose(tuner, pretenders);
  }

  /// The estimates favour a, but b is quicker.
  const std::vector<Pretender> upset_ = {{"b", 1.5, {0.9}}, {"a", 1, {1}}};
  std::string order_;  ///< of the runs
  std::string story_;
};

TEST_F(Tuning, TimesInInterleavedRoundsAndTakesTheQuickest) {
  EXPECT_EQ(choose(upset_), "b");
  EXPECT_THAT(order_, testing::StartsWith("abababab"));
}

TEST_F(Tuning, KeepsTheEstimatesChoiceWithinTheMargin) {
  EXPECT_EQ(choose({{"a", 1, {1}}, {"b", 1.5, {0.98}}}), "a");
}

TEST_F(Tuning, DropsLaggardsEarly) {
  EXPECT_EQ(choose({{"a", 1, {1}}, {"b", 1.1, {1}}, {"c", 1.2, {3}}, {"d", 1.3, {1.5}}}), "a");
  EXPECT_THAT(order_, testing::StartsWith("abcd"
                                          "abcd"
                                          "abd"
                                          "ab"));
}

TEST_F(Tuning, ForgivesTheFavouriteADisturbedStart) {
  EXPECT_EQ(choose({{"a", 1, {9, 9, 9, 1}}, {"b", 1.5, {1.1}}}), "a");
}

TEST_F(Tuning, RejectsAChallengerWithOtherNumbers) {
  for (const float wrong : {1.001F, std::numeric_limits<float>::quiet_NaN()}) {
    EXPECT_EQ(choose({{"a", 1, {1}}, {"b", 1.5, {0.1}, wrong}}), "a");
  }
  EXPECT_THAT(story_, testing::HasSubstr("rejected: its result differs by 1.0e-03"));
}

TEST_F(Tuning, AllowsForTheRoundingOfEitherPrecision) {
  EXPECT_EQ(choose({{"a", 1, {1}}, {"b", 1.5, {0.1}, 1.01F, 0, Precision::bf16}}), "b");
  EXPECT_EQ(choose({{"a", 1, {1}, 1.01F, 0, Precision::bf16}, {"b", 1.5, {0.1}}}), "b");
  EXPECT_EQ(choose({{"a", 1, {1}}, {"b", 1.5, {0.1}, 1.01F, 0, Precision::fp16}}), "a");
  EXPECT_EQ(choose({{"a", 1, {1}}, {"b", 1.5, {0.1}, 1.1F, 0, Precision::bf16}}), "a");
}

TEST_F(Tuning, CountsAHandicap) {
  EXPECT_EQ(choose({{"a", 1, {1}}, {"b", 1.5, {0.9}, 1, 0, Precision::bf16, 1.15}}), "a");
  EXPECT_EQ(choose({{"a", 1, {1}}, {"b", 1.5, {0.8}, 1, 0, Precision::bf16, 1.15}}), "b");
  EXPECT_EQ(choose({{"a", 1, {1}, 1, 0, Precision::bf16, 1.15}, {"b", 1.5, {1.05}}}), "b");
}

TEST_F(Tuning, ObeysTheWorkspaceLimit) {
  EXPECT_EQ(choose({{"a", 1, {1}, 1, 2000}, {"b", 50, {50}}}, {.workspace_limit = 1999}), "b");
  EXPECT_THAT(story_, testing::HasSubstr("skipped: needs 2.00 kB of workspace"));
  EXPECT_EQ(choose({{"a", 1, {1}, 1, 2000}, {"b", 50, {50}}}, {.workspace_limit = 2000}), "a");
}

TEST_F(Tuning, TimesNothingWhenOffOrOutOfBudget) {
  for (const TimingTuner::Settings& settings : {TimingTuner::Settings{.enabled = false}, {.budget = 0}}) {
    EXPECT_EQ(choose(upset_, settings), "a");
    EXPECT_EQ(order_, "");
  }
}

TEST_F(Tuning, InsideARunTakesCachedTimingsOrTheEstimate) {
  TimingTuner tuner({}, {});
  EXPECT_EQ(choose(tuner, upset_, false), "a");
  EXPECT_EQ(order_, "");
  choose(tuner, upset_);
  EXPECT_EQ(choose(tuner, upset_, false), "b");
  EXPECT_EQ(order_, "");
  EXPECT_EQ(choose(tuner, upset_, false, "another problem"), "a");
}

TEST_F(Tuning, TrustsCachedTimingsOnlyOfTheSameBuildAndWhenOn) {
  TimingTuner first({.build = "one"}, {});
  choose(first, upset_);
  TimingTuner same({.build = "one"}, first.cache());
  TimingTuner other({.build = "two"}, first.cache());
  TimingTuner off({.enabled = false, .build = "one"}, first.cache());
  EXPECT_EQ(choose(same, upset_, false), "b");
  EXPECT_EQ(choose(other, upset_, false), "a");
  EXPECT_EQ(choose(off, upset_, false), "a");
}

}  // namespace
}  // namespace strop
