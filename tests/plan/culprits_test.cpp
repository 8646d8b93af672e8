#include "plan/culprits.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>

namespace strop {
namespace {

using ::testing::AnyOf;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

constexpr double kInfinite = std::numeric_limits<double>::infinity();

/// A network whose layers' errors add as squares.
struct Layers {
  std::vector<double> errors;
  double floor = 0;
  int trials = 0;

  double error(const std::vector<bool>& rounds) {
    ++trials;
    double total = floor;
    for (std::size_t index = 0; index < rounds.size(); ++index) {
      total = rounds[index] ? std::hypot(total, errors[index]) : total;
    }
    return total;
  }

  std::vector<std::size_t> blame(int most_trials = 1000) {
    std::vector<std::size_t> blamed;
    const auto error_of = [this](const std::vector<bool>& rounds) { return error(rounds); };
    for (const Culprit& culprit : find_culprits(errors.size(), error_of, 1, most_trials)) {
      blamed.push_back(culprit.suspect);
    }
    return blamed;
  }

  double error_without(const std::vector<std::size_t>& blamed) {
    std::vector<bool> rounds(errors.size(), true);
    for (const std::size_t index : blamed) {
      rounds[index] = false;
    }
    return error(rounds);
  }
};

TEST(Culprits, OneAmongHundredsTakesFewTrials) {
  Layers layers = {std::vector(256, 0.03)};
  layers.errors[77] = kInfinite;
  EXPECT_THAT(layers.blame(), ElementsAre(77));
  EXPECT_LE(layers.trials, 20);
}

TEST(Culprits, AnEarlyLayerDoesNotUseUpTheLimit) {
  Layers layers = {std::vector(64, 0.1)};
  layers.errors[0] = 0.95;
  EXPECT_THAT(layers.blame(), ElementsAre(0));
}

TEST(Culprits, AnErrorThatTakesTwoNeighboursCostsOneOfThem) {
  for (std::size_t first = 0; first < 15; ++first) {
    const auto error_of = [&](const std::vector<bool>& rounds) {
      return rounds[first] && rounds[first + 1] ? kInfinite : 0;
    };
    const std::vector<Culprit> culprits = find_culprits(16, error_of, 1, 100);
    ASSERT_EQ(culprits.size(), 1);
    EXPECT_THAT(culprits.front().suspect, AnyOf(first, first + 1));
  }
}

TEST(Culprits, NobodyIsBlamedForAnErrorThatIsThereAnyway) {
  Layers layers = {std::vector(16, 0.05), 3};
  EXPECT_THAT(layers.blame(), IsEmpty());
  layers.floor = kInfinite;
  EXPECT_THAT(layers.blame(), IsEmpty());
}

TEST(Culprits, TheAnswerPassesHoweverFewTheTrials) {
  std::mt19937 generator(1);
  std::lognormal_distribution<double> harm(-3, 1.5);
  for (int round = 0; round < 200; ++round) {
    Layers layers = {std::vector<double>(1 + generator() % 100)};
    std::ranges::generate(layers.errors, [&] { return harm(generator); });
    EXPECT_LE(layers.error_without(layers.blame(1 + round % 60)), 1);
  }
}

TEST(Culprits, WithTrialsEnoughTheAnswerIsNearlyTheFewest) {
  std::mt19937 generator(2);
  std::lognormal_distribution<double> harm(-3, 1.5);
  std::size_t found = 0;
  std::size_t fewest = 0;
  for (int round = 0; round < 50; ++round) {
    Layers layers = {std::vector<double>(60)};
    std::ranges::generate(layers.errors, [&] { return harm(generator); });
    found += layers.blame().size();
    std::ranges::sort(layers.errors, std::greater());
    std::vector<std::size_t> worst;
    while (layers.error_without(worst) > 1) {
      worst.push_back(worst.size());
    }
    fewest += worst.size();
  }
  EXPECT_LE(found, fewest + fewest / 10);
}

}  // namespace
}  // namespace strop
