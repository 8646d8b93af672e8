#include "graph/folding_budget.h"

#include <gtest/gtest.h>

#include "graph/infer.h"

namespace strop {
namespace {

bool is_affordable(const Op& op, const std::vector<Tensor>& inputs) {
  return FoldingBudget().spend(op, inputs, infer(op, types_of(inputs)));
}

Tensor floats(const Shape& shape) {
  return {DType::f32, shape};
}

Tensor bytes(const Shape& shape) {
  return {DType::u8, shape};
}

/// At the larger side, each takes billions of multiply-adds for a few million elements.
TEST(FoldingBudget, CountsTheWorkThatElementsDoNotShow) {
  for (const std::int64_t side : {64, 2048}) {
    const bool is_small = side == 64;
    const Tensor square = floats({side, side});
    const Tensor zero = bytes({});
    EXPECT_EQ(is_affordable(op::MatMul{}, {square, square}), is_small);
    EXPECT_EQ(is_affordable(op::IntegerMatMul{}, {bytes({side, side}), bytes({side, side}), zero, zero}),
              is_small);
    EXPECT_EQ(is_affordable(op::IntegerConv{{WindowAxis()}},
                            {bytes({1, side, side}), bytes({1, side, side}), zero, zero}),
              is_small);
    EXPECT_EQ(is_affordable(op::Attention{}, {square, square, floats({side, 1})}), is_small);
    EXPECT_EQ(is_affordable(op::RoiAlign{side, side, 16},
                            {floats({1, 2, 2, 1}), floats({1, 4}), Tensor(DType::i64, {1})}),
              is_small);
  }
}

TEST(FoldingBudget, CountsTheNeighboursOfEachSample) {
  const auto cubic_sampling = [](std::int64_t axes) {
    return is_affordable(op::GridSample{op::Interpolation::cubic},
                         {floats(Shape(axes + 2, 1)), floats({1, 1024, axes})});
  };
  EXPECT_TRUE(cubic_sampling(2));
  EXPECT_FALSE(cubic_sampling(12));
}

}  // namespace
}  // namespace strop
