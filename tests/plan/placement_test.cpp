#include "plan/placement.h"

#include <gmock/gmock.h>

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

}  // namespace
}  // namespace strop
