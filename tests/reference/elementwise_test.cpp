#include <limits>
#include <numbers>

#include "reference/results.h"

namespace strop::test {
namespace {

TEST(Apply, FloatFunctionsHaveTheirKnownValues) {
  using std::numbers::ln2;
  using std::numbers::pi;
  struct Case {
    Function function;
    std::vector<double> operands;
    double expected;
  };
  const std::vector<Case> cases = {
      {Function::abs, {-2}, 2},
      {Function::negate, {2}, -2},
      {Function::sign, {-3}, -1},
      {Function::sign, {NAN}, NAN},
      {Function::floor, {-1.5}, -2},
      {Function::ceil, {-1.5}, -1},
      {Function::round, {2.5}, 2},
      {Function::round, {-3.5}, -4},
      {Function::sqrt, {9}, 3},
      {Function::rsqrt, {4}, 0.5},
      {Function::exp, {ln2}, 2},
      {Function::log, {2}, ln2},
      {Function::sin, {pi / 6}, 0.5},
      {Function::cos, {pi / 3}, 0.5},
      {Function::tan, {pi / 4}, 1},
      {Function::asin, {0.5}, pi / 6},
      {Function::acos, {0.5}, pi / 3},
      {Function::atan, {1}, pi / 4},
      {Function::sinh, {ln2}, 0.75},
      {Function::cosh, {ln2}, 1.25},
      {Function::tanh, {ln2}, 0.6},
      {Function::asinh, {0.75}, ln2},
      {Function::acosh, {1.25}, ln2},
      {Function::atanh, {0.6}, ln2},
      {Function::erf, {1}, 0.8427008},
      {Function::sigmoid, {ln2}, 2.0 / 3},
      {Function::sigmoid, {-1000}, 0},
      {Function::softplus, {0}, ln2},
      {Function::softplus, {1000}, 1000},
      {Function::silu, {ln2}, ln2 * 2 / 3},
      {Function::gelu, {1}, 0.8413447},
      {Function::gelu_tanh, {1}, 0.8411920},
      {Function::hard_swish, {1.5}, 1.125},
      {Function::subtract, {1, 3}, -2},
      {Function::divide, {1, 0}, INFINITY},
      {Function::modulo, {-7, 3}, 2},
      {Function::remainder, {-7, 3}, -1},
      {Function::power, {-2, 3}, -8},
      {Function::minimum, {NAN, 0}, NAN},
      {Function::maximum, {NAN, 0}, NAN},
      {Function::atan2, {1, -1}, pi * 0.75},
      {Function::prelu, {-2, 0.25}, -0.5},
      {Function::clamp, {7, 0, 6}, 6},
      {Function::clamp, {NAN, 0, 6}, NAN},
      {Function::multiply_add, {2, 3, 4}, 10},
  };
  for (const Case& each : cases) {
    std::vector<Tensor> operands;
    for (const double operand : each.operands) {
      operands.push_back(floats({}, {operand}));
    }
    EXPECT_TRUE(same(result(each.function, operands), floats({}, {each.expected}), 3e-7))
        << name_of(each.function);
  }
}

TEST(Apply, IntegersDivideByAnything) {
  constexpr std::int64_t kLowest = std::numeric_limits<std::int64_t>::min();
  const std::vector<Tensor> operands = {integers({4}, {-7, 7, 5, kLowest}), integers({4}, {2, -2, 0, -1})};
  EXPECT_TRUE(same(result(Function::divide, operands), integers({4}, {-3, -3, 0, kLowest})));
  EXPECT_TRUE(same(result(Function::modulo, operands), integers({4}, {1, -1, 0, 0})));
  EXPECT_TRUE(same(result(Function::remainder, operands), integers({4}, {-1, 1, 0, 0})));
}

TEST(Apply, IntegersAreExactAndWrap) {
  const auto bytes = [](const std::vector<double>& values) { return tensor(DType::u8, {2}, values); };
  EXPECT_TRUE(same(result(Function::add, {bytes({200, 1}), bytes({100, 2})}), bytes({44, 3})));
  EXPECT_TRUE(same(result(Function::bit_not, {bytes({0, 15})}), bytes({255, 240})));
  EXPECT_TRUE(same(result(Function::shift_left, {bytes({129, 1}), bytes({1, 64})}), bytes({2, 0})));
  EXPECT_TRUE(same(result(Function::shift_right, {integers({2}, {-8, -8}), integers({2}, {1, 99})}),
                   integers({2}, {-4, -1})));
  EXPECT_TRUE(same(result(Function::power, {integers({3}, {3, 2, -1}), integers({3}, {39, -1, -3})}),
                   integers({3}, {4052555153018976267, 0, -1})));
  const Tensor huge = Tensor::of<std::uint64_t>({}, {~std::uint64_t{0}});
  EXPECT_TRUE(
      same(result(Function::less, {Tensor::zeros(DType::u64, {}), huge}), tensor(DType::boolean, {}, {1})));
}

TEST(Apply, BooleansAreLogical) {
  const auto flags = [](const std::vector<double>& values) { return tensor(DType::boolean, {2}, values); };
  EXPECT_TRUE(same(result(Function::bit_not, {flags({0, 1})}), flags({1, 0})));
  EXPECT_TRUE(same(result(Function::bit_xor, {flags({0, 1}), flags({1, 1})}), flags({1, 0})));
  EXPECT_TRUE(same(result(Function::is_nan, {floats({2}, {NAN, 1})}), flags({1, 0})));
  EXPECT_TRUE(same(result(Function::select, {flags({0, 1}), floats({}, {5}), counting({2, 1})}),
                   floats({2, 2}, {0, 5, 1, 5})));
}

TEST(Apply, BroadcastsAcrossBlocks) {
  for (const Shape& shape : {Shape{3, 20'000}, Shape{5000, 7}, Shape{0, 7}}) {
    const Tensor starts = result(Function::multiply, {counting({shape[0], 1}), floats({}, {1.0 * shape[1]})});
    EXPECT_TRUE(same(result(Function::add, {starts, counting({shape[1]})}), counting(shape)));
  }
}

TEST(Elementwise, RunsAProgramWithBooleansAsFloats) {
  const Program program = {
      2, {{Function::less, {0, 1}}, {Function::negate, {0}}, {Function::select, {2, 3, 2}}}};
  EXPECT_TRUE(
      same(result(op::Elementwise{program}, {floats({2}, {1, 3}), floats({}, {2})}), floats({2}, {-1, 0})));
}

TEST(Quantize, RoundsToEvenAndSaturates) {
  const Tensor scales = floats({2, 1}, {2, 0.5});
  const Tensor zero = tensor(DType::i8, {}, {-1});
  const Tensor quantized = result(op::Quantize{}, {floats({2, 3}, {1, 3, 5, -100, 100, 0.3}), scales, zero});
  EXPECT_TRUE(same(quantized, tensor(DType::i8, {2, 3}, {-1, 1, 1, -128, 127, 0})));
  EXPECT_TRUE(
      same(result(op::Dequantize{}, {quantized, scales, zero}), floats({2, 3}, {0, 4, 4, -63.5, 64, 0.5})));
}

TEST(Random, HasTheRightMoments) {
  const auto mean = [](const Tensor& x) { return result(op::Reduce{op::Reduction::mean, {0}}, {x}); };
  const auto square = [](const Tensor& x) { return result(Function::multiply, {x, x}); };
  const Tensor uniform = result(op::Random{{100'001}, false}, {integers({2}, {1, 2})});
  const Tensor normal = result(op::Random{{100'001}, true}, {integers({2}, {1, 2})});
  // Each bound is about five standard errors.
  EXPECT_TRUE(same(mean(uniform), floats({1}, {0.5}), 0.005));
  EXPECT_TRUE(same(mean(square(uniform)), floats({1}, {1.0 / 3}), 0.005));
  EXPECT_TRUE(same(mean(normal), floats({1}, {0}), 0.016));
  EXPECT_TRUE(same(mean(square(normal)), floats({1}, {1}), 0.023));
  EXPECT_TRUE(same(mean(square(square(normal))), floats({1}, {3}), 0.16));
}

}  // namespace
}  // namespace strop::test
