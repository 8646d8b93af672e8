#include <gtest/gtest.h>

#include "base/convert.h"
#include "reference/results.h"

namespace strop::test {
namespace {

Tensor codes(DType dtype, const Shape& shape, const std::vector<std::int64_t>& elements) {
  return convert(Tensor::of(shape, elements), dtype);
}

TEST(IntegerConv, PadsWithTheZeroPoint) {
  const Tensor sums =
      result(op::IntegerConv{{{2, 1, 1, 1, 0}}},
             {codes(DType::u8, {1, 2, 1}, {255, 0}), codes(DType::i8, {2, 1, 2}, {1, 2, 3, -128}),
              codes(DType::u8, {}, {5}), codes(DType::i8, {2}, {0, 1})});
  EXPECT_TRUE(same(sums, codes(DType::i32, {1, 2, 2}, {750, -32250, 235, 895})));
}

TEST(IntegerMatMul, HasAZeroPointForEachRowOfTransposedWeights) {
  const Tensor sums = result(op::IntegerMatMul{true, DType::f32},
                             {codes(DType::i8, {1, 2}, {-128, 127}), codes(DType::u8, {2, 2}, {1, 2, 3, 5}),
                              codes(DType::i8, {}, {-128}), codes(DType::u8, {2}, {0, 3})});
  EXPECT_TRUE(same(sums, floats({1, 2}, {510, 510})));
}

TEST(IntegerMatMul, ReadsBytesInItsEpilogueAndSaturatesTheResult) {
  const Program add_and_halve = {3, {{Function::add, {0, 1}}, {Function::multiply, {3, 2}}}};
  const Tensor zero = codes(DType::u8, {}, {0});
  const std::vector<Tensor> results =
      reference::evaluate_fused(op::IntegerMatMul{false, DType::u8}, add_and_halve,
                                {codes(DType::u8, {1, 1}, {3}), codes(DType::u8, {1, 2}, {4, 255}), zero,
                                 zero, codes(DType::i8, {2}, {-2, 0}), floats({}, {0.5})});
  EXPECT_TRUE(same(results.at(0), codes(DType::u8, {1, 2}, {5, 255})));
}

}  // namespace
}  // namespace strop::test
