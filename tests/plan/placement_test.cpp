#include "plan/placement.h"

#include <gmock/gmock.h>

#include "plan/arena.h"
#include "plan/branches.h"

namespace strop {
namespace {

using testing::ElementsAre;

TEST(Layout, ReshapesOnlyWhatStridesCanExpress) {
  const Layout channels = {0, 4, {2, 3, 5}, {24, 8, 1}};  // five of eight channels
  EXPECT_THAT(channels.reshaped({6, 5})->strides, ElementsAre(8, 1));
  EXPECT_EQ(channels.pitch(), 8);
  EXPECT_FALSE(channels.reshaped({2, 15}));
  EXPECT_FALSE(permits(Access::dense, channels));

  const Layout swapped = Layout::dense(0, {2, 3, 4}).transposed({1, 0, 2});
  EXPECT_THAT(swapped.reshaped({3, 2, 2, 2})->strides, ElementsAre(4, 12, 2, 1));
  EXPECT_FALSE(swapped.pitch());
  EXPECT_TRUE(permits(Access::rows, swapped));
  EXPECT_FALSE(permits(Access::rows, swapped.transposed({0, 2, 1})));
}

class Placing : public testing::Test {
 protected:
  Value* negated(Value* value) { return graph_.add_node(op::Apply{Function::negate}, {value})->output(); }
  Value* joined(const std::vector<Value*>& parts) { return graph_.add_node(op::Concat{1}, parts)->output(); }

  std::size_t copies_with(Access access) const {
    std::size_t count = 0;
    for (const Placed& work : place(graph_, [=](const Node&) { return access; }).work) {
      count += work.copies.size();
    }
    return count;
  }

  Graph graph_;
  Value* x_ = graph_.add_input("x", {DType::f32, {6, 4}});
};

TEST_F(Placing, PartsAreWrittenIntoTheirConcat) {
  graph_.add_output("y", joined({negated(x_), negated(x_)}));
  EXPECT_EQ(copies_with(Access::pitched), 0);
  EXPECT_EQ(copies_with(Access::dense), 2);
}

TEST_F(Placing, GrowingConcatsShareOneBuffer) {
  Value* first = negated(x_);
  Value* second = negated(first);
  Value* third = negated(joined({first, second}));
  graph_.add_output("y", joined({first, second, third}));
  EXPECT_EQ(copies_with(Access::pitched), 0);
}

TEST_F(Placing, InputsAndRepeatedPartsAreCopied) {
  Value* part = negated(x_);
  graph_.add_output("y", joined({x_, part, part}));
  EXPECT_EQ(copies_with(Access::any), 2);
}

TEST_F(Placing, ATransposeIsAViewOnlyForThoseWhoCanFollowIt) {
  graph_.add_output("y", negated(graph_.add_node(op::Transpose{{1, 0}}, {x_})->output()));
  EXPECT_EQ(copies_with(Access::any), 0);
  EXPECT_EQ(copies_with(Access::rows), 1);
}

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

}  // namespace
}  // namespace strop
