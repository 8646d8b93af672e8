// Attention, recurrent cells, and the tactics that go through their elements in order.

#include <gtest/gtest.h>

#include <cmath>

#include "cpu/tactic_check.h"

namespace strop::cpu {
namespace {

/// [batch, heads, rows, columns], often as a view of [batch, rows, heads, columns].
Value* heads_of(RandomCase& test, const Shape& shape) {
  if (test.chance(0.5)) {
    return test.strided_input(shape);
  }
  Value* tokens = test.strided_input({shape[0], shape[2], shape[1], shape[3]});
  return test.graph.add_node(op::Transpose{{0, 2, 1, 3}}, {tokens})->output();
}

Value* random_mask(RandomCase& test, Shape shape) {
  for (std::int64_t& size : shape) {
    size = test.chance(0.4) ? 1 : size;
  }
  shape.erase(shape.begin(), shape.begin() + test.between(0, 4));
  const Tensor mask = test.noise(shape);
  for (float& value : mask.values<float>()) {
    value = value < -0.5F ? -HUGE_VALF : value;
  }
  return test.input(mask);
}

void any_attention(RandomCase& test) {
  const std::int64_t batch = test.between(1, 2);
  const std::int64_t heads = test.between(1, 3);
  const std::int64_t queries = test.one_of({1, 1, 2, 5, 16, 61});
  const std::int64_t keys = test.one_of({1, 3, 16, 37, 140});
  const std::int64_t depth = test.one_of({1, 5, 16, 32});
  const std::int64_t width = test.one_of({1, 7, 16, 32, 80});
  const std::int64_t shared_heads = test.chance(0.3) ? 1 : heads;
  std::vector<Value*> inputs = {heads_of(test, {batch, heads, queries, depth}),
                                heads_of(test, {batch, shared_heads, keys, depth}),
                                heads_of(test, {batch, shared_heads, keys, width})};
  if (test.chance(0.6)) {
    inputs.push_back(random_mask(test, {batch, heads, queries, keys}));
  }
  Value* result = test.graph.add_node(op::Attention{0.3F, test.chance(0.5)}, inputs)->output();
  test.output(op::Transpose{test.chance(0.5) ? Axes{0, 2, 1, 3} : Axes{0, 1, 2, 3}}, {result});
}

TEST(Attention, TakesAnySizesViewsAndMasks) {
  check_tactics({"attention"}, 120, any_attention);
}

TEST(Attention, RunsInBf16) {
  check_16_bit_tactics({"attention"}, 100, any_attention, 1e-2);
}

void any_recurrence(RandomCase& test) {
  const auto cell = static_cast<op::Cell>(test.between(0, 2));
  const std::int64_t batch = test.one_of({1, 1, 2, 3, 9, 29});
  const std::int64_t units = test.one_of({1, 4, 7, 16, 35, batch < 4 ? 200 : 48});
  const std::int64_t width = units * (cell == op::Cell::lstm ? 4 : 3);
  const Tensor weights = test.noise({units, width});
  for (float& weight : weights.values<float>()) {
    weight = std::ldexp(weight, -(std::ilogb(units) + 1) / 2);
  }
  test.output(
      op::Recurrent{cell, test.chance(0.5), test.chance(0.3) ? 0.5F : 0},
      {test.strided_input({test.between(1, 5), batch, width}),
       test.chance(0.7) ? test.constant(weights) : test.input(weights), test.strided_input({batch, units}),
       test.strided_input(cell == op::Cell::lstm ? Shape{batch, units} : Shape{units})});
}

TEST(Recurrent, RunsEveryCell) {
  check_tactics({"recurrent"}, 120, any_recurrence);
}

TEST(Recurrent, TakesWeightsOf16Bits) {
  check_16_bit_tactics({"recurrent"}, 50, any_recurrence);
}

TEST(Fourier, TransformsAnyLengthBothWays) {
  check_tactics(
      {"fourier"}, 60,
      [](RandomCase& test) {
        const Shape shape = {test.one_of({1, 1, 3, 16, 21}),
                             test.one_of({1, 2, 7, 12, 45, 64, 98, 101, 128, 400}), 2};
        test.output(op::Dft{test.chance(0.5)}, {test.strided_input(shape)});
      },
      2e-6);
}

TEST(Cumulate, SumsInEitherDirection) {
  check_tactics({"cumulate"}, 80, [](RandomCase& test) {
    const Shape shape = test.shape(test.between(1, 3));
    const DType dtype = test.chance(0.5) ? DType::i32 : DType::i64;
    Value* x = test.chance(0.5) ? test.strided_input(shape)
                                : test.input(test.integers(dtype, shape, INT32_MIN, INT32_MAX));
    const auto axis = static_cast<int>(test.between(0, x->rank() - 1));
    test.output(op::Cumulate{op::Reduction::sum, axis, test.chance(0.5), test.chance(0.5)}, {x});
  });
}

TEST(TopK, KeepsTiesInOrderAndRanksNaNHighest) {
  check_tactics(
      {"top_k"}, 240,
      [](RandomCase& test) {
        const Shape shape =
            test.chance(0.4) ? Shape{3, test.between(8, 1200)} : test.shape(test.between(1, 3), 2000);
        const Tensor x = test.chance(0.5)
                             ? test.noise(shape)
                             : test.integers(DType::f32, shape, test.one_of({-3, 0}), test.one_of({0, 3}));
        for (const float special : {NAN, -NAN, -0.0F, HUGE_VALF, -HUGE_VALF}) {
          x.values<float>()[test.between(0, x.size() - 1)] = special;
        }
        const auto axis = static_cast<int>(test.between(0, x.rank() - 1));
        const std::int64_t count = std::min(test.one_of({1, 2, 5, 100}), shape[axis]);
        test.output(op::TopK{axis, count, test.chance(0.5)}, {test.input(x)});
      },
      0);
}

TEST(Random, GivesTheSameNumbersHoweverItIsShared) {
  check_tactics(
      {"random"}, 20,
      [](RandomCase& test) {
        test.output(op::Random{to_dims(test.shape(2)), test.chance(0.5), test.between(0, 9)},
                    {test.input(test.integers(DType::i64, {2}, 0, 1000))});
      },
      0);
}

}  // namespace
}  // namespace strop::cpu
