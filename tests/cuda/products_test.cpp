#include <gtest/gtest.h>

#include <algorithm>

#include "cuda/offer_check.h"
#include "cuda/planner.h"

namespace strop::cuda {
namespace {

/// A random window, and the shape of an image that it fits.
struct WindowCase {
  WindowCase(GpuCase& test, std::int64_t channels) : image({test.one_of({1, 1, 2, 3})}) {
    const std::int64_t rank = test.one_of({1, 2, 2, 2, 2, 3});
    for (std::int64_t axis = 0; axis < rank; ++axis) {
      const std::int64_t size =
          rank == 1 ? test.one_of({1, 3, 8, 31}) : test.one_of({1, 2, 3, 3, rank == 2 ? 5 : 1});
      const std::int64_t dilation = test.one_of({1, 1, 1, 2});
      const std::int64_t reach = (size - 1) * dilation;
      const std::int64_t before = test.between(0, std::min(reach, size - 1));
      window.push_back({size, test.one_of({1, 1, 2, 3}), dilation, before,
                        test.chance(0.6) ? before : test.between(0, size - 1)});
      image.push_back(reach + test.between(3, rank == 1 ? 150 : 36 / rank));
      weights.push_back(size);
    }
    image.push_back(channels);
  }

  Shape weights_for(std::int64_t channels, std::int64_t outputs) const {
    Shape shape = weights;
    shape.insert(shape.end(), {channels, outputs});
    return shape;
  }

  Window window;
  Shape image;
  Shape weights;
};

std::int64_t some_channels(GpuCase& test) {
  return test.one_of({1, 2, 3, 4, 8, 12, 16, 24, 40, 64, 72, 136});
}

template <class Convolution>
Value* add_convolution(GpuCase& test) {
  const std::int64_t groups = test.one_of({1, 1, 1, 1, 2, 3});
  const std::int64_t channels = some_channels(test);
  const std::int64_t outputs =
      groups > 1 ? test.one_of({2, 5, 8, 24}) : test.one_of({1, 3, 8, 20, 32, 64, 100, 136, 264});
  WindowCase shape(test, groups * channels);
  if (std::is_same_v<Convolution, op::ConvTranspose>) {
    shape.window[0].pad_after = test.chance(0.3) ? -1 : shape.window[0].pad_after;
  }
  return test.with_epilogue(
      Convolution{shape.window, groups},
      {test.signal(shape.image), test.constant(test.noise(shape.weights_for(channels, groups * outputs)))});
}

std::vector<std::string> tile_names() {
  std::vector<std::string> names = {"fma_16x8", "fma_128x128", "mma_16x8", "mma_32x64", "mma_128x128"};
  if (test_gpu() != nullptr && test_gpu()->chip().has_warp_groups()) {
    names.insert(names.end(),
                 {"wgmma_64x32", "wgmma_64x64", "wgmma_128x128", "wgmma_128x256", "wgmma_256x128"});
  }
  return names;
}

TEST(GpuTactics, Convolve) {
  check_offers(tile_names(), 360, [](GpuCase& test) { test.deliver(add_convolution<op::Conv>(test)); });
}

TEST(GpuTactics, ConvolveTransposed) {
  check_offers({"fma", "mma"}, 45,
               [](GpuCase& test) { test.deliver(add_convolution<op::ConvTranspose>(test)); });
}

TEST(GpuTactics, ConvolveAndPool) {
  check_offers({"fma", "mma"}, 45, [](GpuCase& test) {
    Value* const image = add_convolution<op::Conv>(test);
    op::Pool pool = {static_cast<op::Pooling>(test.between(0, 2)), {}};
    for (int axis = 1; axis < image->rank() - 1; ++axis) {
      const std::int64_t size = std::min<std::int64_t>(image->shape[axis].value(), 2);
      pool.window.push_back({size, size});
    }
    test.deliver(test.with_epilogue(pool, {image}));
  });
}

TEST(GpuTactics, LeaveAVastWindowToTheCpu) {
  constexpr std::int64_t kVast = 2'000'000'000;
  GpuCase test(1);
  test.output(op::Pool{op::Pooling::maximum, {{kVast, 1, 1, 0, kVast - 1}}},
              {test.input(test.noise({1, 4, 8}))});
  const Chip chip;
  const PrecisionPolicy policy;
  EXPECT_TRUE(Planner(test.graph, chip, policy).tasks().empty());
}

TEST(GpuTactics, MultiplyMatrices) {
  check_offers({"dots", "fma", "mma"}, 90, [](GpuCase& test) {
    const std::int64_t depth = test.one_of({1, 2, 6, 8, 33, 64, 100, 384, 2056});
    const std::int64_t columns = test.one_of({1, 3, 8, 12, 70, 256});
    const bool transposed = test.chance(0.5);
    Shape left = {test.one_of({1, 1, 3, 4, 17, 130}), depth};
    Shape right = transposed ? Shape{columns, depth} : Shape{depth, columns};
    for (std::int64_t axis = test.between(0, 2); axis > 0; --axis) {
      left.insert(left.begin(), test.between(1, 3));
      right.insert(right.begin(), test.chance(0.6) ? 1 : left.front() == 1 ? 2 : left.front());
    }
    Value* const weights = test.chance(0.6) ? test.constant(test.noise(right)) : test.signal(right);
    test.deliver(test.with_epilogue(op::MatMul{transposed}, {test.signal(left), weights}));
  });
}

TEST(GpuTactics, MultiplyARowWithZeros) {
  check_offers({"sparse", "dots"}, 36, [](GpuCase& test) {
    const std::int64_t depth = test.one_of({20, 300, 4100});
    const std::int64_t columns = test.one_of({8, 264, 1000});
    const bool transposed = test.chance(0.5);
    Value* const row =
        test.node(op::Elementwise{{2, {{Function::maximum, {0, 1}}}}},
                  {test.input(test.noise({1, depth})), test.constant(Tensor::of<float>({}, {0}))});
    const Tensor weights = test.noise(transposed ? Shape{columns, depth} : Shape{depth, columns});
    test.deliver(test.with_epilogue(op::MatMul{transposed}, {row, test.constant(weights)}));
  });
}

TEST(GpuTactics, MultiplyBytesExactly) {
  check_offers({"mma", "window"}, 54, [](GpuCase& test) {
    const std::int64_t channels = some_channels(test);
    const bool depthwise = channels > 1 && test.chance(0.25);
    const std::int64_t outputs = depthwise ? channels : test.one_of({3, 8, 64, 100});
    const bool is_signed = test.chance(0.7);
    const DType dtype = is_signed ? DType::i8 : DType::u8;
    const std::int64_t middle = is_signed ? 0 : 128;
    const Tensor zero = test.integers(DType::u8, {}, 0, 255);
    const auto operands = [&](const Shape& left, const Shape& right) {
      return std::vector{
          test.input(test.integers(DType::u8, left, 0, 255)),
          test.constant(test.integers(dtype, right, middle - 128, middle + 127)),
          test.chance(0.7) ? test.constant(zero) : test.input(zero),
          test.constant(test.integers(dtype, {outputs}, middle, middle + (depthwise ? 9 : 0)))};
    };
    if (!depthwise && test.chance(0.3)) {
      test.output(op::IntegerMatMul{true},
                  operands({test.between(1, 90), 9 * channels}, {outputs, 9 * channels}));
    } else {
      const WindowCase shape(test, channels);
      test.output(op::IntegerConv{shape.window, depthwise ? channels : 1},
                  operands(shape.image, shape.weights_for(depthwise ? 1 : channels, outputs)));
    }
  });
}

TEST(GpuTactics, SlideWindowsOverChannels) {
  check_offers({"window_1x1", "window_2x2", "window_4x2"}, 72, [](GpuCase& test) {
    const std::int64_t channels = test.one_of({2, 3, 8, 12, 64});
    const WindowCase shape(test, channels);
    if (test.chance(0.4)) {
      const auto pooling = static_cast<op::Pooling>(test.between(0, 2));
      test.deliver(test.with_epilogue(op::Pool{pooling, shape.window}, {test.signal(shape.image)}));
    } else {
      const Tensor weights = test.noise(shape.weights_for(1, channels));
      test.deliver(test.with_epilogue(
          op::Conv{shape.window, channels},
          {test.signal(shape.image), test.chance(0.8) ? test.constant(weights) : test.input(weights)}));
    }
  });
}

TEST(GpuTactics, Attend) {
  check_offers(
      {"attention_composed", "attention_w11", "attention_w41_q2", "attention_w14"}, 54, [](GpuCase& test) {
        const std::int64_t heads = test.between(1, 3);
        const std::int64_t queries = test.one_of({1, 16, 37, 130});
        const std::int64_t keys = test.one_of({1, 16, 50, 197, 256});
        const std::int64_t size = test.one_of({5, 8, 32, 40, 64, 128});
        const std::int64_t shared = test.chance(0.2) ? 1 : heads;
        std::vector<Value*> operands = {test.signal({2, heads, queries, size}),
                                        test.signal({2, shared, keys, size}),
                                        test.signal({2, shared, keys, test.chance(0.7) ? size : 24})};
        if (test.chance(0.7)) {
          const Tensor mask = test.noise({2, 1, test.chance(0.5) ? queries : 1, keys});
          const float hidden = test.chance(0.5) ? -HUGE_VALF : -3.4e38F;
          std::ranges::replace_if(
              mask.values<float>(), [](float value) { return value > 0.5F; }, hidden);
          std::fill_n(mask.values<float>().begin(), keys, hidden);
          operands.push_back(test.input(mask));
        }
        test.deliver(
            test.node(op::Attention{0.5F / std::sqrt(static_cast<float>(size)), test.chance(0.5)}, operands));
      });
}

TEST(GpuTactics, Recur) {
  check_offers({"recurrent"}, 18, [](GpuCase& test) {
    const op::Recurrent cell = {static_cast<op::Cell>(test.between(0, 2)), test.chance(0.5),
                                test.chance(0.3) ? 0.5F : 0};
    const bool is_lstm = cell.cell == op::Cell::lstm;
    const std::int64_t units = test.one_of({1, 7, 64, 300});
    const std::int64_t batch = test.between(1, 3);
    const std::int64_t columns = (is_lstm ? 4 : 3) * units;
    const Tensor weights = test.noise({units, columns});
    for (float& weight : weights.values<float>()) {
      weight /= std::sqrt(static_cast<float>(units));
    }
    test.output(cell, {test.signal({test.between(1, 6), batch, columns}), test.constant(weights),
                       test.signal({batch, units}),
                       is_lstm ? test.signal({batch, units}) : test.constant(test.noise({units}))});
  });
}

}  // namespace
}  // namespace strop::cuda
