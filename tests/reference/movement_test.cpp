#include "reference/results.h"

namespace strop::test {
namespace {

TEST(Movement, WorksOnEveryElementSize) {
  for (const DType dtype : {DType::u8, DType::f16, DType::f32, DType::i64}) {
    const Tensor x = counting({2, 3}, dtype);
    EXPECT_TRUE(same(result(op::Transpose{{1, 0}}, {x}), tensor(dtype, {3, 2}, {0, 3, 1, 4, 2, 5})));
    EXPECT_TRUE(same(result(op::Slice{{1, 2}, {1, 2}, {1, -2}}, {x}), tensor(dtype, {1, 2}, {5, 3})));
    EXPECT_TRUE(
        same(result(op::Expand{{2, 2}}, {counting({2, 1}, dtype)}), tensor(dtype, {2, 2}, {0, 0, 1, 1})));
    EXPECT_TRUE(same(result(op::Concat{1}, {counting({2, 1}, dtype), counting({2, 0}, dtype), x}),
                     tensor(dtype, {2, 4}, {0, 0, 1, 2, 1, 3, 4, 5})));
    EXPECT_TRUE(
        same(result(op::Gather{1}, {x, integers({1, 2}, {-1, 0})}), tensor(dtype, {2, 1, 2}, {2, 0, 5, 3})));
  }
}

TEST(Slice, TakesAnyStepPastOneElement) {
  constexpr std::int64_t kFar = std::int64_t{1} << 62;
  EXPECT_TRUE(
      same(result(op::Slice{{1, 0}, {1, 3}, {kFar, 1}}, {counting({2, 3})}), floats({1, 3}, {3, 4, 5})));
}

TEST(Pad, HasEveryMode) {
  const auto padded = [](op::PadMode mode) {
    return to_vector<int>(result(op::Pad{{4}, {2}, mode}, {counting({3}), floats({}, {9})}));
  };
  EXPECT_EQ(padded(op::PadMode::constant), (std::vector{9, 9, 9, 9, 0, 1, 2, 9, 9}));
  EXPECT_EQ(padded(op::PadMode::edge), (std::vector{0, 0, 0, 0, 0, 1, 2, 2, 2}));
  EXPECT_EQ(padded(op::PadMode::reflect), (std::vector{0, 1, 2, 1, 0, 1, 2, 1, 0}));
  EXPECT_EQ(padded(op::PadMode::symmetric), (std::vector{2, 2, 1, 0, 0, 1, 2, 2, 1}));
  EXPECT_EQ(padded(op::PadMode::wrap), (std::vector{2, 0, 1, 2, 0, 1, 2, 0, 1}));
}

TEST(Pad, CropsFirst) {
  const Tensor fill = floats({}, {9});
  EXPECT_TRUE(same(result(op::Pad{{-1, 1}, {0, -1}}, {counting({2, 3}), fill}), floats({1, 3}, {9, 3, 4})));
  EXPECT_TRUE(
      same(result(op::Pad{{-1}, {1}, op::PadMode::wrap}, {counting({3}), fill}), floats({3}, {1, 2, 1})));
  EXPECT_TRUE(same(result(op::Pad{{1}, {0}}, {counting({0}), fill}), floats({1}, {9})));
}

TEST(Gather, ReadsElementsAndSlices) {
  const Tensor x = counting({2, 2, 2});
  EXPECT_TRUE(same(result(op::GatherElements{0}, {counting({2, 3}), integers({1, 2}, {1, -2})}),
                   floats({1, 2}, {3, 1})));
  EXPECT_TRUE(
      same(result(op::GatherND{0}, {x, integers({2, 2}, {1, 0, 0, -1})}), floats({2, 2}, {4, 5, 2, 3})));
  EXPECT_TRUE(same(result(op::GatherND{1}, {x, integers({2, 1}, {1, 0})}), floats({2, 2}, {2, 3, 4, 5})));
  EXPECT_TRUE(fails("index 2 is out of range for an axis of size 2", [&] {
    result(op::Gather{0}, {x, integers({}, {2})});
  }));
  EXPECT_TRUE(fails("index -3", [&] { result(op::GatherND{0}, {x, integers({1}, {-3})}); }));
}

TEST(Scatter, CombinesRepeatedUpdatesAndLeavesItsInputAlone) {
  const Tensor x = floats({2}, {2, 7});
  const auto scattered = [&](op::Combine combine) {
    return to_vector<int>(
        result(op::ScatterElements{0, combine}, {x, integers({2}, {0, -2}), floats({2}, {4, 3})}));
  };
  EXPECT_EQ(scattered(op::Combine::replace), (std::vector{3, 7}));
  EXPECT_EQ(scattered(op::Combine::add), (std::vector{9, 7}));
  EXPECT_EQ(scattered(op::Combine::multiply), (std::vector{24, 7}));
  EXPECT_EQ(scattered(op::Combine::minimum), (std::vector{2, 7}));
  EXPECT_EQ(scattered(op::Combine::maximum), (std::vector{4, 7}));
  EXPECT_TRUE(
      same(result(op::ScatterND{}, {counting({2, 2}), integers({1}, {1}), x}), floats({2, 2}, {0, 1, 2, 7})));
}

TEST(NonZero, ListsPositionsInOrder) {
  const op::NonZero op = {Dim::size_symbol("count")};
  EXPECT_TRUE(same(result(op, {floats({2, 2}, {0, 0.5, -1, 0})}), integers({2, 2}, {0, 1, 1, 0})));
  EXPECT_TRUE(same(result(op, {floats({}, {1})}), integers({1, 0}, {})));
  EXPECT_TRUE(same(result(op, {floats({0}, {})}), integers({0, 1}, {})));
}

TEST(Unique, GivesValuesPositionsAndCounts) {
  const Dim count = Dim::size_symbol("count");
  const std::vector<Tensor> unsorted =
      reference::evaluate(op::Unique{0, false, count}, {floats({5}, {2, 1, 1, 3, 2})});
  EXPECT_TRUE(same(unsorted[0], floats({3}, {2, 1, 3})));
  EXPECT_TRUE(same(unsorted[1], integers({3}, {0, 1, 3})));
  EXPECT_TRUE(same(unsorted[2], integers({5}, {0, 1, 1, 2, 0})));
  EXPECT_TRUE(same(unsorted[3], integers({3}, {2, 2, 1})));
  EXPECT_TRUE(same(result(op::Unique{1, true, count}, {floats({2, 3}, {1, 1, 1, 5, 4, 5})}),
                   floats({2, 2}, {1, 1, 4, 5})));
  EXPECT_TRUE(same(result(op::Unique{0, true, count}, {floats({0}, {})}), floats({0}, {})));
}

TEST(TopK, KeepsTiesInOrder) {
  const Tensor x = floats({4, 2}, {1, 8, 3, 7, 3, NAN, 0, 7});
  const std::vector<Tensor> largest = reference::evaluate(op::TopK{0, 2}, {x});
  EXPECT_TRUE(same(largest[0], floats({2, 2}, {3, NAN, 3, 8})));
  EXPECT_TRUE(same(largest[1], integers({2, 2}, {1, 2, 2, 0})));
  EXPECT_TRUE(same(reference::evaluate(op::TopK{0, 2, false}, {x})[1], integers({2, 2}, {3, 1, 0, 3})));
}

TEST(NonMaxSuppression, KeepsTheBestOfOverlappingBoxes) {
  // The first two overlap by a third; the second has its corners swapped.
  const Tensor boxes = floats({1, 3, 4}, {0, 0, 1, 2, 1, 3, 0, 1, 5, 5, 6, 6});
  const Tensor scores = floats({1, 2, 3}, {0.5, 0.9, 0.7, 0.2, 0.2, 0.1});
  const auto kept = [&](std::int64_t most, double overlap) {
    return result(op::NonMaxSuppression{Dim::size_symbol("count")},
                  {boxes, scores, integers({}, {most}), floats({}, {overlap}), floats({}, {0.1})});
  };
  EXPECT_TRUE(same(kept(9, 0.3), integers({3, 3}, {0, 0, 1, 0, 0, 2, 0, 1, 0})));
  EXPECT_TRUE(same(kept(2, 0.4), integers({4, 3}, {0, 0, 1, 0, 0, 2, 0, 1, 0, 0, 1, 1})));
  EXPECT_TRUE(same(kept(0, 0.4), integers({0, 3}, {})));
}

}  // namespace
}  // namespace strop::test
