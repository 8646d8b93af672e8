#include <gtest/gtest.h>

#include <limits>

#include "cpu/tactic_check.h"

namespace strop::cpu {
namespace {

struct WindowLimits {
  int most_axes = 3;
  std::vector<std::int64_t> sizes = {1, 1, 2, 3, 3, 4, 5, 7};
  double strided = 0.3;  ///< the chance of a stride
  double dilated = strided / 2;
};

/// A random window and an input that it fits, without the channels.
std::pair<Window, Shape> random_window(RandomCase& test, const WindowLimits& limits, bool transposed) {
  const std::int64_t axes = std::min<std::int64_t>(test.one_of({1, 2, 2, 2, 3}), limits.most_axes);
  const bool square = test.chance(0.6);
  Window window;
  Shape shape = {test.one_of({1, 1, 2, 3})};
  for (std::int64_t axis = 0; axis < axes; ++axis) {
    WindowAxis next = {.size = std::min<std::int64_t>(test.one_of(limits.sizes), axes == 3 ? 3 : 99),
                       .stride = test.chance(limits.strided) ? test.between(2, 3) : 1,
                       .dilation = test.chance(limits.dilated) ? test.between(2, 3) : 1};
    next = square && axis > 0 ? window.front() : next;
    const std::int64_t span = (next.size - 1) * next.dilation + 1;
    const std::int64_t most_pad = transposed ? (span - 1) / 2 : span - 1;
    next.pad_before = test.chance(0.3) ? 0 : test.between(0, most_pad);
    next.pad_after = test.chance(0.3) ? 0 : test.between(transposed ? -1 : 0, most_pad);
    const std::int64_t least =
        transposed ? 1 : std::max<std::int64_t>(span - (next.pad_before + next.pad_after).value(), 1);
    shape.push_back(least + test.between(0, std::array{90, 17, 5}[axes - 1]));
    window.push_back(next);
  }
  return {window, shape};
}

void add_convolution(RandomCase& test, const WindowLimits& limits, std::int64_t groups, std::int64_t channels,
                     std::int64_t outputs) {
  const bool transposed = test.chance(0.25);
  auto [window, shape] = random_window(test, limits, transposed);
  shape.push_back(groups * channels);
  Shape weight_shape;
  std::ranges::transform(window, std::back_inserter(weight_shape), &WindowAxis::size);
  weight_shape.insert(weight_shape.end(), {channels, groups * outputs});
  Value* weights =
      test.chance(0.9) ? test.constant(test.noise(weight_shape)) : test.strided_input(weight_shape);
  const Op op = transposed ? Op(op::ConvTranspose{window, groups}) : Op(op::Conv{window, groups});
  test.output(test.with_epilogue(op, {test.strided_input(shape), weights}));
}

void any_convolution(RandomCase& test) {
  const std::int64_t groups = test.one_of({1, 1, 1, 2, 6});
  const std::int64_t outputs = test.chance(0.3) && groups == 1 ? test.between(30, 140) : test.between(1, 20);
  add_convolution(test, {}, groups, test.between(1, 20), outputs);
}

TEST(Convolution, Direct) {
  check_tactics({"direct"}, 300, any_convolution);
}

TEST(Convolution, DirectIn16Bits) {
  check_16_bit_tactics({"direct_bf16", "direct_fp16"}, 120, any_convolution);
}

TEST(Convolution, DirectInScaledIntegers) {
  check_16_bit_tactics({"direct_int16"}, 120, any_convolution, 1e-3);
}

/// Some are strided and deep, which few forms need; some have groups, three axes or much dilation.
void tiled_convolution(RandomCase& test) {
  if (test.chance(0.1)) {
    add_convolution(test, {2, {3, 4}, 1, 0}, 1, test.between(24, 40), test.between(64, 100));
    return;
  }
  if (test.chance(0.4)) {
    add_convolution(test, {3, {1, 2, 3, 3, 3, 3, 4, 5}, 0.2, 0.4}, test.one_of({1, 1, 2, 3}),
                    test.one_of({3, 8, 16, 21}), test.one_of({8, 16, 19, 64}));
    return;
  }
  const bool wide = test.chance(0.4);
  add_convolution(test, {2, {1, 2, 3, 3, 3, 4, 5, 7, 9}, 0.25}, 1, test.between(2, wide ? 40 : 20),
                  wide ? test.between(48, 140) : test.between(8, 20));
}

TEST(Convolution, Winograd) {
  check_tactics({"winograd"}, 320, tiled_convolution, 4e-5);
}

TEST(Convolution, WinogradInScaledIntegers) {
  check_16_bit_tactics({"winograd"}, 320, tiled_convolution, 1e-2);
}

TEST(Convolution, CompactWinograd) {
  const auto make = [](RandomCase& test) {
    add_convolution(test, {2, {3}, 0}, 1, test.between(30, 90), test.between(8, 50));
  };
  check_tactics({"compact_winograd"}, 60, make, 4e-5);
}

TEST(Convolution, Depthwise) {
  check_tactics({"depthwise"}, 300,
                [](RandomCase& test) { add_convolution(test, {}, test.between(1, 40), 1, 1); });
}

TEST(Pooling, AllKinds) {
  check_tactics({"pool"}, 300, [](RandomCase& test) {
    auto [window, shape] = random_window(test, {}, false);
    for (WindowAxis& axis : window) {
      // A dilated window could otherwise see nothing but padding.
      axis.dilation = axis.pad_before + axis.pad_after == 0 ? axis.dilation : 1;
      axis.pad_before = min(axis.pad_before, axis.size - 1);
      axis.pad_after = min(axis.pad_after, axis.size - 1);
    }
    shape.push_back(test.between(1, 40));
    const op::Pool pool = {static_cast<op::Pooling>(test.between(0, 2)), window};
    test.output(test.with_epilogue(pool, {test.strided_input(shape)}));
  });
}

void any_product(RandomCase& test) {
  Shape a = {test.one_of({1, 2, 5, 13, 40}), test.between(1, 150)};
  Shape b = {a.back(), test.chance(0.3) ? test.one_of({1, 16, 64, 128}) : test.between(1, 150)};
  const bool transposed = test.chance(0.5);
  if (transposed) {
    std::swap(b[0], b[1]);
  }
  for (std::int64_t axis = test.between(0, 2); axis > 0; --axis) {
    const std::int64_t size = test.between(1, 3);
    a.insert(a.begin(), test.chance(0.8) ? size : 1);
    b.insert(b.begin(), test.chance(0.5) ? size : 1);
  }
  Value* right = test.chance(0.5) ? test.constant(test.noise(b)) : test.strided_input(b);
  test.output(test.with_epilogue(op::MatMul{transposed}, {test.strided_input(a), right}));
}

TEST(MatMul, AnyOperands) {
  check_tactics({"matmul_batched", "direct"}, 300, any_product);
}

TEST(MatMul, AnyOperandsIn16Bits) {
  check_16_bit_tactics({"matmul_batched", "direct_bf16", "direct_fp16"}, 150, any_product);
}

void rectified_product(RandomCase& test, double chance_of_infinity) {
  const std::int64_t depth = test.between(1, 200);
  const Program relu = {2, {{Function::maximum, {0, 1}}}};
  Value* x = test.input(test.noise({test.one_of({1, 1, 1, 3, 20}), depth}));
  x = test.graph.add_node(op::Elementwise{relu}, {x, test.constant(Tensor::of<float>({}, {0}))})->output();
  const bool transposed = test.chance(0.5);
  const std::int64_t columns = test.between(256, 400);
  const Tensor weights = test.noise(transposed ? Shape{columns, depth} : Shape{depth, columns});
  if (test.chance(chance_of_infinity)) {
    weights.values<float>()[0] = std::numeric_limits<float>::infinity();
  }
  test.output(test.with_epilogue(op::MatMul{transposed}, {x, test.constant(weights)}));
}

TEST(MatMul, SkipsZerosOnlyWhileWeightsAreFinite) {
  check_tactics({"matmul_sparse"}, 60, [](RandomCase& test) { rectified_product(test, 0.3); });
}

TEST(MatMul, SkipsZerosWithWeightsOf16Bits) {
  check_16_bit_tactics({"matmul_sparse"}, 40, [](RandomCase& test) { rectified_product(test, 0); });
}

TEST(MatMul, KeepsInfiniteWeightsOutOf16Bits) {
  const std::vector<float> weights = {0.5F, std::numeric_limits<float>::infinity()};
  for (const Tactic& tactic : tactics(supported_isas().front())) {
    if (tactic.name.starts_with("matmul_sparse") && !tactic.is_admitted_by({})) {
      EXPECT_TRUE(tactic.suits(std::span(weights).first(1))) << tactic.name;
      EXPECT_FALSE(tactic.suits(weights)) << tactic.name;
    }
  }
}

}  // namespace
}  // namespace strop::cpu
