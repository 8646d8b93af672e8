#include <gtest/gtest.h>

#include <algorithm>

#include "base/convert.h"
#include "cuda/offer_check.h"
#include "cuda/tactic.h"
#include "graph/infer.h"

namespace strop::cuda {
namespace {

constexpr int kFunctionCount = static_cast<int>(Function::multiply_add) + 1;
constexpr std::array kIntegerTypes = {DType::i8,  DType::u8,  DType::i16, DType::i32,
                                      DType::i64, DType::u32, DType::u64};

Shape broadcast_part(GpuCase& test, Shape shape) {
  std::ranges::replace_if(
      shape, [&](std::int64_t) { return test.chance(0.3); }, 1);
  return shape;
}

Axes some_axes(GpuCase& test, int rank) {
  Axes axes = axis_range(0, rank);
  std::erase_if(axes, [&](int) { return test.chance(0.5); });
  return axes.empty() ? Axes{rank - 1} : axes;
}

/// Adds the function of random operands of this type, if it takes them.
void add_function(GpuCase& test, Function function, DType dtype) {
  const Shape shape = test.shape(test.between(1, 3), 300);
  std::vector<Value*> operands;
  for (int index = 0; index < arity(function); ++index) {
    const Shape own = index == 0 ? shape : broadcast_part(test, shape);
    const DType type = function == Function::select && index == 0 ? DType::boolean : dtype;
    const std::int64_t highest = type == DType::boolean ? 1 : 70;
    const std::int64_t lowest = type == DType::boolean || is_unsigned(type) ? 0 : -9;
    operands.push_back(
        test.input(type == DType::f32 ? test.noise(own) : test.integers(type, own, lowest, highest)));
  }
  try {
    test.graph.add_output(std::string(name_of(function)), test.node(op::Apply{function}, operands));
  } catch (const Error&) {
    test.graph.add_output(std::string(name_of(function)), operands[0]);
  }
}

TEST(GpuTactics, ApplyEveryFunction) {
  int next = 0;
  check_offers({"elementwise"}, kFunctionCount, [&](GpuCase& test) {
    const auto function = static_cast<Function>(next++);
    add_function(test, function, DType::f32);
    add_function(test, function, DType::boolean);
    add_function(test, function, kIntegerTypes[test.between(0, kIntegerTypes.size() - 1)]);
  });
}

TEST(GpuTactics, ConvertTypes) {
  check_offers({"elementwise"}, 36, [](GpuCase& test) {
    const auto any_type = [&] {
      return static_cast<DType>(test.between(0, static_cast<int>(DType::boolean)));
    };
    const Tensor values = Tensor::of<float>(
        {12}, {0, -0.5F, 1.5F, -2.5F, 127.9F, -129, 300, 7e4F, -3e9F, 1e20F, NAN, -HUGE_VALF});
    test.output(op::Cast{any_type()}, {test.input(values)});
    test.output(op::Cast{any_type()}, {test.input(test.integers(any_type(), {3, 50}, -300, 300))});
    const DType codes = test.chance(0.5) ? DType::u8 : DType::i8;
    Value* const scale = test.constant(Tensor::of<float>({}, {0.01F}));
    Value* const zero = test.constant(test.integers(codes, {5}, 0, 100));
    test.output(op::Quantize{}, {test.input(test.noise({7, 5})), scale, zero});
    test.output(op::Dequantize{}, {test.input(test.integers(codes, {7, 5}, 0, 127)), scale, zero});
  });
}

TEST(GpuTactics, FoldLines) {
  check_offers({"lines"}, 72, [](GpuCase& test) {
    const Shape shape = test.shape(test.between(1, 4), test.one_of({300, 60000}));
    const int rank = static_cast<int>(shape.size());
    const auto axis = static_cast<int>(test.between(0, rank - 1));
    const auto reduction = static_cast<op::Reduction>(test.between(0, 4));
    const Axes axes = some_axes(test, rank);
    switch (test.between(0, 3)) {
      case 0:
        // A long product of rounded factors would leave every tolerance behind.
        test.deliver(test.node(
            op::Reduce{reduction, axes},
            {reduction == op::Reduction::product ? test.input(test.integers(DType::f32, shape, -1, 1))
                                                 : test.signal(shape)}));
        break;
      case 1:
        test.deliver(test.node(op::Softmax{axis, test.chance(0.4)}, {test.signal(shape)}));
        break;
      case 2:
        test.deliver(test.with_epilogue(op::Normalize{axes, 0.5F, test.chance(0.7)}, {test.signal(shape)}));
        break;
      default:
        test.output(op::ArgExtreme{axis, test.chance(0.5), test.chance(0.5)},
                    {test.input(test.integers(DType::f32, shape, -20, 20))});
    }
  });
}

TEST(GpuTactics, GatherPadAndResize) {
  check_offers({"gather", "resample", "copy"}, 54, [](GpuCase& test) {
    const Shape shape = test.shape(test.between(1, 4), 3000);
    const auto axis = static_cast<int>(test.between(0, std::ssize(shape) - 1));
    op::Pad pad = {.mode = static_cast<op::PadMode>(test.between(0, 4))};
    op::Resize resize = {.interpolation = static_cast<op::Interpolation>(test.between(0, 2))};
    Axes permutation;
    for (const std::int64_t size : shape) {
      const bool changes = size > 2 && test.chance(0.6);
      pad.before.emplace_back(changes ? test.between(-1, 4) : 0);
      pad.after.emplace_back(changes ? test.between(-1, 4) : 0);
      resize.axes.push_back({changes ? test.between(1, 2 * size) : size});
      permutation.insert(permutation.begin() + test.between(0, std::ssize(permutation)),
                         static_cast<int>(permutation.size()));
    }
    const Tensor indices = test.integers(test.chance(0.5) ? DType::i32 : DType::i64,
                                         test.shape(test.between(0, 2), 20), -shape[axis], shape[axis] - 1);
    const std::array<std::function<Value*()>, 4> makers = {
        [&] {
          return test.node(op::Gather{axis}, {test.signal(shape), test.input(indices)});
        },
        [&] {
          return test.node(pad, {test.signal(shape), test.input(test.noise({}))});
        },
        [&] { return test.node(resize, {test.signal(shape)}); },
        [&] {
          return test.node(op::Transpose{permutation},
                           {test.input(test.integers(DType::i16, shape, -99, 99))});
        }};
    test.deliver(makers[test.between(0, 3)]());
  });
}

TEST(GpuTactics, LeaveTheRestToTheHost) {
  check_offers({"cpu"}, 9, [](GpuCase& test) {
    const Shape shape = test.shape(2, 300);
    test.deliver(test.node(op::Cumulate{.axis = 1}, {test.signal(shape)}));
    test.output(op::TopK{0, 1}, {test.input(test.noise(shape))});
    test.output(op::Apply{Function::negate}, {test.input(convert(test.noise(shape), DType::f64))});
  });
}

/// Branches and reused memory are where a missing dependency would show.
TEST(GpuTactics, RunTangledGraphs) {
  check_offers({"elementwise", "lines"}, 18, [](GpuCase& test) {
    const Shape shape = {512, 64};
    std::vector<Value*> values = {test.signal(shape)};
    const auto any = [&] {
      return values[test.between(std::max<std::int64_t>(0, std::ssize(values) - 6), std::ssize(values) - 1)];
    };
    for (int count = 0; count < 40; ++count) {
      const op::Elementwise mix = {{2, {{Function::minimum, {0, 1}}, {Function::negate, {2}}}}};
      values.push_back(test.chance(0.8) ? test.node(mix, {any(), any()})
                                        : test.node(op::Normalize{{0}, 1}, {any()}));
    }
    test.output(op::Concat{1}, {any(), any(), values.back()});
  });
}

}  // namespace
}  // namespace strop::cuda
