#include <numbers>

#include "reference/results.h"

namespace strop::test {
namespace {

using op::Reduction;

TEST(Reduce, CoversAnyAxes) {
  const Tensor x = counting({2, 2, 2});
  EXPECT_TRUE(same(result(op::Reduce{Reduction::sum, {0, 2}}, {x}), floats({1, 2, 1}, {10, 18})));
  EXPECT_TRUE(same(result(op::Reduce{Reduction::mean, {1}}, {x}), floats({2, 1, 2}, {1, 2, 5, 6})));
  EXPECT_TRUE(same(result(op::Reduce{Reduction::product, {2}}, {x}), floats({2, 2, 1}, {0, 6, 20, 42})));
  EXPECT_TRUE(
      same(result(op::Reduce{Reduction::maximum, {0}}, {floats({3}, {1, NAN, 2})}), floats({1}, {NAN})));
  EXPECT_TRUE(same(result(op::Reduce{Reduction::sum, {0}}, {floats({3}, {1e9, 1, -1e9})}), floats({1}, {1})));
}

TEST(Reduce, GivesItsIdentityForNothing) {
  const auto of_nothing = [](Reduction reduction, DType dtype) {
    return to_vector<double>(result(op::Reduce{reduction, {0}}, {counting({0}, dtype)})).at(0);
  };
  EXPECT_EQ(of_nothing(Reduction::product, DType::f16), 1);
  EXPECT_EQ(of_nothing(Reduction::maximum, DType::f32), -INFINITY);
  EXPECT_EQ(of_nothing(Reduction::minimum, DType::i8), 127);
  EXPECT_EQ(of_nothing(Reduction::minimum, DType::boolean), 1);
  EXPECT_EQ(of_nothing(Reduction::maximum, DType::boolean), 0);
  EXPECT_EQ(of_nothing(Reduction::mean, DType::i32), 0);
}

TEST(ArgExtreme, BreaksTiesEitherWay) {
  const Tensor x = floats({4}, {1, 5, 5, 1});
  EXPECT_TRUE(same(result(op::ArgExtreme{0, true, false}, {x}), integers({1}, {1})));
  EXPECT_TRUE(same(result(op::ArgExtreme{0, true, true}, {x}), integers({1}, {2})));
  EXPECT_TRUE(same(result(op::ArgExtreme{0, false, true}, {x}), integers({1}, {3})));
}

TEST(Cumulate, RunsInBothDirections) {
  const Tensor x = integers({3, 1}, {2, 3, 4});
  EXPECT_TRUE(same(result(op::Cumulate{Reduction::sum, 0}, {x}), integers({3, 1}, {2, 5, 9})));
  EXPECT_TRUE(
      same(result(op::Cumulate{Reduction::product, 0, true, true}, {x}), integers({3, 1}, {12, 4, 1})));
}

TEST(Softmax, IsStableAlongAnyAxis) {
  const Tensor x = tensor(DType::f64, {2, 2}, {1000, -INFINITY, 1000 + std::log(3), 0});
  EXPECT_TRUE(same(result(op::Softmax{0}, {x}), tensor(DType::f64, {2, 2}, {0.25, 0, 0.75, 1}), 1e-12));
  EXPECT_TRUE(same(result(op::Softmax{0, true}, {floats({2}, {-500, 0})}), floats({2}, {-500, 0})));
}

TEST(Normalize, CentresOrNot) {
  EXPECT_TRUE(same(result(op::Normalize{{0}, 7}, {floats({2}, {1, 7})}), floats({2}, {-0.75, 0.75})));
  EXPECT_TRUE(same(result(op::Normalize{{0}, 0, false}, {floats({2}, {1, 7})}), floats({2}, {0.2, 1.4})));
}

TEST(MatMul, BroadcastsAndTransposes) {
  const Tensor a = counting({2, 1, 1, 2});
  EXPECT_TRUE(same(result(op::MatMul{}, {a, counting({2, 2, 1})}), floats({2, 2, 1, 1}, {1, 3, 3, 13})));
  EXPECT_TRUE(same(result(op::MatMul{true}, {counting({2, 2}), counting({3, 2})}),
                   floats({2, 3}, {1, 3, 5, 3, 13, 23})));
  EXPECT_TRUE(same(result(op::MatMul{}, {counting({1, 0}), counting({0, 2})}), floats({1, 2}, {0, 0})));
  const Tensor large = tensor(DType::i32, {1, 1}, {46339});
  EXPECT_TRUE(same(result(op::MatMul{}, {large, large}), tensor(DType::i32, {1, 1}, {2147302921})));
}

TEST(Conv, StridesDilatesAndPads) {
  for (const DType dtype : {DType::f32, DType::i32}) {
    const Tensor x = tensor(dtype, {1, 5, 1}, {1, 2, 3, 4, 5});
    const Tensor taps = tensor(dtype, {2, 1, 1}, {10, 1});
    EXPECT_TRUE(same(result(op::Conv{{{2, 2, 3, 1, 2}}}, {x, taps}), tensor(dtype, {1, 3, 1}, {3, 25, 40})));
  }
  const Tensor corners = floats({2, 2, 1, 1}, {1000, 100, 10, 1});
  EXPECT_TRUE(same(result(op::Conv{{{2}, {2}}}, {counting({1, 2, 3, 1}), corners}),
                   floats({1, 1, 2, 1}, {134, 1245})));
}

TEST(Conv, KeepsGroupsApart) {
  const Tensor x = floats({1, 1, 4}, {1, 10, 100, 1000});
  EXPECT_TRUE(
      same(result(op::Conv{{{1}}, 2}, {x, counting({1, 2, 4})}), floats({1, 1, 4}, {40, 51, 6200, 7300})));
}

TEST(ConvTranspose, SpreadsCropsAndExtends) {
  const Tensor x = floats({1, 2, 1}, {1, 10});
  const Tensor taps = floats({3, 1, 1}, {1, 2, 3});
  EXPECT_TRUE(same(result(op::ConvTranspose{{{3, 2}}}, {x, taps}), floats({1, 5, 1}, {1, 2, 13, 20, 30})));
  EXPECT_TRUE(
      same(result(op::ConvTranspose{{{3, 1, 2, 3, -1}}}, {x, taps}), floats({1, 4, 1}, {20, 3, 30, 0})));
}

TEST(Pool, TreatsPaddingAsItsKindSays) {
  const Tensor x = floats({1, 3, 1}, {-2, -4, -8});
  const auto pooled = [&](op::Pooling pooling) { return result(op::Pool{pooling, {{2, 2, 1, 1, 0}}}, {x}); };
  EXPECT_TRUE(same(pooled(op::Pooling::maximum), floats({1, 2, 1}, {-2, -4})));
  EXPECT_TRUE(same(pooled(op::Pooling::average), floats({1, 2, 1}, {-2, -6})));
  EXPECT_TRUE(same(pooled(op::Pooling::padded_average), floats({1, 2, 1}, {-1, -6})));
}

TEST(Attention, WeighsValuesAndMayZeroAMaskedRow) {
  const std::vector<Tensor> inputs = {floats({2, 1}, {2, 2}), floats({2, 1}, {0, std::log(3)}),
                                      floats({2, 1}, {4, 8}), floats({2, 1}, {0, -INFINITY})};
  EXPECT_TRUE(same(result(op::Attention{0.5, false}, inputs), floats({2, 1}, {7, NAN}), 1e-6));
  EXPECT_TRUE(same(result(op::Attention{0.5, true}, inputs), floats({2, 1}, {7, 0}), 1e-6));
}

// In the next two tests, the sigmoids of 0 and of ln 3 are 1/2 and 3/4, and the tanh of ln 2 is 0.6.

TEST(Recurrent, LstmFollowsItsFormula) {
  const double ln3 = std::log(3);
  const Tensor projected =
      floats({2, 1, 4}, {-100, 100, 0, -100, ln3 - 1, -2, std::numbers::ln2 - 3, -ln3 - 4});
  const std::vector<Tensor> outputs = reference::evaluate(
      op::Recurrent{op::Cell::lstm, true},
      {projected, floats({1, 4}, {1, 2, 3, 4}), floats({1, 1}, {1}), floats({1, 1}, {2})});
  // The last step runs first: c = 2 / 2 + 0.6 * 3 / 4. The other then keeps c and gives nothing out.
  EXPECT_TRUE(same(outputs[0], floats({2, 1, 1}, {0, std::tanh(1.45) / 4}), 1e-6));
  EXPECT_TRUE(same(outputs[1], floats({1, 1}, {0}), 1e-6));
  EXPECT_TRUE(same(outputs[2], floats({1, 1}, {1.45}), 1e-6));
}

TEST(Recurrent, GrusDifferInWhereTheyReset) {
  const std::vector<Tensor> inputs = {floats({1, 1, 3}, {std::log(3) - 2, -4, -3}), floats({1, 3}, {1, 2, 3}),
                                      floats({1, 1}, {2}), floats({1}, {2 * std::numbers::ln2})};
  EXPECT_TRUE(same(result(op::Recurrent{op::Cell::gru}, inputs), floats({1, 1, 1}, {1.5 + 0.6 / 4}), 1e-6));
  EXPECT_TRUE(same(result(op::Recurrent{op::Cell::gru_reset_first}, inputs),
                   floats({1, 1, 1}, {1.5 + 15.0 / 17 / 4}), 1e-6));
}

TEST(Dft, TurnsAnImpulseIntoRootsOfUnity) {
  for (const std::int64_t length : {1, 7, 12, 16}) {
    std::vector<double> impulse(2 * length);
    std::vector<double> roots;
    impulse[2 * (length - 1)] = 1;
    for (std::int64_t k = 0; k < length; ++k) {
      const double angle = 2 * std::numbers::pi * static_cast<double>(k) / static_cast<double>(length);
      roots.insert(roots.end(), {std::cos(angle), std::sin(angle)});
    }
    EXPECT_TRUE(same(result(op::Dft{}, {floats({length, 2}, impulse)}), floats({length, 2}, roots), 1e-6));
    const Tensor signals = counting({2, length, 2}, DType::f64);
    EXPECT_TRUE(same(result(op::Dft{true}, {result(op::Dft{}, {signals})}), signals, 1e-12));
  }
}

TEST(Determinant, Pivots) {
  EXPECT_TRUE(
      same(result(op::Determinant{}, {floats({2, 2, 2}, {0, 2, 3, 4, 1, 2, 2, 4})}), floats({2}, {-6, 0})));
  EXPECT_TRUE(
      same(result(op::Determinant{}, {floats({3, 3}, {2, 0, 1, 1, 3, 2, 1, 1, 4})}), floats({}, {18})));
}

}  // namespace
}  // namespace strop::test
