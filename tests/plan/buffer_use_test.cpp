// What follows from the buffers that layers use: the arena, the branches and the producers.

#include <gmock/gmock.h>

#include <algorithm>
#include <random>

#include "plan/arena.h"
#include "plan/branches.h"
#include "plan/producers.h"

namespace strop {
namespace {

using testing::ElementsAre;

std::vector<Buffer> temporaries(std::size_t count) {
  return std::vector<Buffer>(count, {Buffer::Kind::temporary, 640});
}

TEST(Arena, ASequenceNeedsRoomForTwoResults) {
  const Arena arena = plan_arena(temporaries(4), {{{}, {0}}, {{0}, {1}}, {{1}, {2}}, {{2}, {3}}}, 1);
  EXPECT_EQ(arena.bytes, 1280);
  EXPECT_THAT(arena.offsets, ElementsAre(0, 640, 0, 640));
}

TEST(Arena, TakingOverSpaceWaitsForItsReadersOnOtherLanes) {
  const Arena arena = plan_arena(temporaries(3), {{{}, {0}, 0}, {{0}, {1}, 1}, {{}, {2}, 0}}, 2);
  EXPECT_EQ(arena.offsets[2], arena.offsets[0]);
  EXPECT_THAT(arena.prerequisites[1], ElementsAre(1, 0));
  EXPECT_THAT(arena.prerequisites[2], ElementsAre(1, 2));
}

TEST(Arena, BuffersThatAreLiveTogetherNeverOverlap) {
  constexpr int kLayers = 300;
  std::mt19937 random(1);
  std::vector<Buffer> buffers;
  std::vector<BufferUse> layers;
  std::vector<int> last_use(kLayers);
  for (int layer = 0; layer < kLayers; ++layer) {
    buffers.push_back({Buffer::Kind::temporary, 1 + random() % 2000});
    layers.push_back({{}, {layer}});
    last_use[layer] = layer;
    for (int read = 0; read < 2 && layer > 0; ++read) {
      const int earlier = layer - 1 - static_cast<int>(random() % std::min(layer, 20));
      layers.back().reads.push_back(earlier);
      last_use[earlier] = layer;
    }
  }
  const Arena arena = plan_arena(buffers, layers, 1);
  const auto end_of = [&](int buffer) { return arena.offsets[buffer] + buffers[buffer].bytes; };
  for (int first = 0; first < kLayers; ++first) {
    EXPECT_LE(end_of(first), arena.bytes);
    for (int second = first + 1; second <= last_use[first]; ++second) {
      EXPECT_TRUE(end_of(first) <= arena.offsets[second] || end_of(second) <= arena.offsets[first]);
    }
  }
  EXPECT_LT(arena.bytes, 21 * 2048);  // At most 21 are ever live.
}

/// A fork into two branches of two layers each, and a join; the lane of each layer, or -1 for all.
std::vector<int> lanes_of_branches(double first_seconds, double second_seconds) {
  const std::vector<LayerSketch> layers = {{{{}, {0}}, 1e-5},
                                           {{{0}, {1}}, first_seconds},
                                           {{{1}, {2}}, first_seconds},
                                           {{{0}, {3}}, second_seconds},
                                           {{{3}, {4}}, second_seconds},
                                           {{{2, 4}, {5}}, 1e-5}};
  std::vector<int> lanes(layers.size());
  for (const Assignment& assignment : assign_branches(layers, temporaries(6), 2)) {
    lanes[assignment.layer] = assignment.lane.value_or(-1);
  }
  return lanes;
}

TEST(Branches, GoToTheirOwnLanesOnlyWhenTheyBalance) {
  EXPECT_THAT(lanes_of_branches(2e-5, 2e-5), ElementsAre(-1, 0, 0, 1, 1, -1));
  EXPECT_THAT(lanes_of_branches(2e-4, 2e-5), testing::Each(-1));
}

constexpr int kParts = 200;

/// So many layers fill buffer 0, and as many then read it.
std::vector<BufferUse> around_a_wide_concat() {
  std::vector<BufferUse> uses(kParts, {{}, {0}});
  for (int reader = 1; reader <= kParts; ++reader) {
    uses.push_back({{0}, {reader}});
  }
  return uses;
}

TEST(Branches, EveryReaderOfAWideConcatFollowsAllItsWriters) {
  std::vector<LayerSketch> layers;
  for (const BufferUse& use : around_a_wide_concat()) {
    layers.push_back({use, use.reads.empty() ? 1e-6 : 1e-8 * static_cast<double>(layers.size())});
  }
  const std::vector<Assignment> order = assign_branches(layers, temporaries(kParts + 1), 2);
  EXPECT_EQ(order.size(), layers.size());
  EXPECT_TRUE(std::ranges::is_partitioned(order, [](const Assignment& next) { return next.layer < kParts; }));
}

TEST(Producers, AreTheLatestWritersOfWhatALayerReads) {
  std::vector<Layer> layers(4);
  link_producers(layers, std::vector<BufferUse>{{{}, {0}}, {{}, {1}}, {{1}, {0}}, {{0, 0}, {2}}}, 3);
  EXPECT_THAT(layers[2].producers, ElementsAre(1));
  EXPECT_THAT(layers[3].producers, ElementsAre(0, 2));

  const std::vector<BufferUse> uses = around_a_wide_concat();
  layers.assign(uses.size(), {});
  link_producers(layers, uses, kParts + 1);
  EXPECT_EQ(layers.back().producers.size(), kMostLinkedWriters);
  EXPECT_EQ(layers.back().producers.back(), kParts - 1);
}

}  // namespace
}  // namespace strop
