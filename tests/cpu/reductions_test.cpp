// The tactics that work along lines: Softmax, Reduce, ArgExtreme and Normalize.

#include <gtest/gtest.h>

#include <cmath>

#include "cpu/tactic_check.h"

namespace strop::cpu {
namespace {

Shape shape_of_lines(RandomCase& test) {
  return test.shape(test.between(1, 4), test.chance(0.05) ? 100'000 : 4000);
}

int some_axis(RandomCase& test, const Shape& shape) {
  return static_cast<int>(test.between(0, std::ssize(shape) - 1));
}

Axes some_axes(RandomCase& test, const Shape& shape) {
  const int certain = some_axis(test, shape);
  Axes axes;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (axis == certain || test.chance(0.4)) {
      axes.push_back(axis);
    }
  }
  return axes;
}

/// Puts a few of `value` into the newest input.
void sprinkle(RandomCase& test, float value) {
  const std::span<float> values = test.inputs.back().values<float>();
  for (int i = 0; i < 3; ++i) {
    values[test.between(0, std::ssize(values) - 1)] = value;
  }
}

TEST(Softmax, TakesAnyAxis) {
  check_tactics(
      {"softmax"}, 200,
      [](RandomCase& test) {
        const Shape shape = shape_of_lines(test);
        Value* x = test.strided_input(shape);
        for (const float special : {-HUGE_VALF, 200.0F, NAN}) {
          if (test.chance(0.2)) {
            sprinkle(test, special);
          }
        }
        test.output(op::Softmax{some_axis(test, shape), test.chance(0.3)}, {x});
      },
      2e-6);
}

TEST(Reduce, TakesAnyAxes) {
  check_tactics(
      {"reduce"}, 300,
      [](RandomCase& test) {
        const Shape shape = shape_of_lines(test);
        const auto reduction = static_cast<op::Reduction>(test.between(0, 4));
        Value* x = test.strided_input(shape);
        if (reduction == op::Reduction::product) {
          for (float& value : test.inputs.back().values<float>()) {
            value = 1 + value / 256;
          }
        }
        if (test.chance(0.1)) {
          sprinkle(test, NAN);
        }
        test.output(op::Reduce{reduction, some_axes(test, shape)}, {x});
      },
      1e-4);
}

TEST(Reduce, WrapsIntegersAndJoinsBooleans) {
  check_tactics({"integer_reduce"}, 60, [](RandomCase& test) {
    const Shape shape = test.shape(test.between(1, 3), 200);
    const DType dtype = test.chance(0.5) ? DType::i32 : DType::i64;
    const Tensor x = test.chance(0.3) ? test.integers(DType::boolean, shape, 0, 1)
                                      : test.integers(dtype, shape, INT32_MIN, INT32_MAX);
    test.output(op::Reduce{static_cast<op::Reduction>(test.between(0, 4)), some_axes(test, shape)},
                {test.input(x)});
  });
}

TEST(Reduce, KeepsLongSumsAccurate) {
  check_tactics(
      {"reduce"}, 2,
      [](RandomCase& test) {
        const Tensor x(DType::f32, {400'000, test.one_of({1, 2})});
        std::ranges::fill(x.values<float>(), 0.1F);
        test.output(op::Reduce{op::Reduction::sum, {0}}, {test.input(x)});
      },
      2e-5);
}

TEST(ArgExtreme, BreaksTiesAndPrefersNaN) {
  check_tactics({"arg_extreme"}, 200, [](RandomCase& test) {
    const Shape shape = test.shape(test.between(1, 4), 3000);
    Value* x =
        test.chance(0.5) ? test.strided_input(shape) : test.input(test.integers(DType::f32, shape, -3, 3));
    for (const float special : {-HUGE_VALF, HUGE_VALF, NAN}) {
      if (test.chance(0.15)) {
        sprinkle(test, special);
      }
    }
    test.output(op::ArgExtreme{some_axis(test, shape), test.chance(0.5), test.chance(0.5)}, {x});
  });
}

TEST(ArgExtreme, TakesIntegers) {
  check_tactics({"integer_extreme"}, 60, [](RandomCase& test) {
    const Shape shape = test.shape(test.between(1, 3), 300);
    Value* x = test.input(test.integers(test.chance(0.5) ? DType::i32 : DType::i64, shape, -5, 5));
    test.output(op::ArgExtreme{some_axis(test, shape), test.chance(0.5), test.chance(0.5)}, {x});
  });
}

TEST(Normalize, TakesLayersInstancesAndGroups) {
  check_tactics(
      {"normalize"}, 200,
      [](RandomCase& test) {
        const Shape shape = shape_of_lines(test);
        Value* x = test.strided_input(shape);
        if (test.chance(0.3)) {
          for (float& value : test.inputs.back().values<float>()) {
            value += 30;  // a variance taken from the mean of the squares would lose too much
          }
        }
        test.output(test.with_epilogue(op::Normalize{some_axes(test, shape), 0.01F, test.chance(0.7)}, {x}));
      },
      3e-5);
}

}  // namespace
}  // namespace strop::cpu
