#include <array>
#include <cstring>
#include <limits>
#include <random>

#include "base/half.h"
#include "base/memory.h"
#include "base/odometer.h"
#include "support/expect.h"

namespace strop::test {
namespace {

TEST(Tensor, CopiesShareAndClonesDoNot) {
  const Tensor original = counting({2, 3});
  const Tensor clone = original.clone();
  original.reshaped({6}).values<float>()[4] = -1;
  EXPECT_TRUE(same(original, floats({2, 3}, {0, 1, 2, 3, -1, 5})));
  EXPECT_TRUE(same(clone, counting({2, 3})));
}

TEST(Tensor, RefusesWhatDoesNotFit) {
  EXPECT_TRUE(fails("cannot reshape 2x3 to 4", [] { counting({2, 3}).reshaped({4}); }));
  EXPECT_TRUE(fails("holds float32, not int32", [] { counting({1}).values<int>(); }));
  EXPECT_TRUE(fails("1 values do not fill the shape 2", [] { Tensor::of<int>({2}, {7}); }));
  EXPECT_TRUE(fails("negative size", [] { Tensor::zeros(DType::f32, {2, -1}); }));
  EXPECT_TRUE(fails("too large", [] { Tensor::zeros(DType::f32, {0, 1LL << 40, 1LL << 40}); }));
}

TEST(Memory, IsAligned) {
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(allocate(1).get()) % kCacheLine, 0);
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(allocate(2 << 20).get()) % (2 << 20), 0);
}

TEST(Shape, GivesStridesAndAxes) {
  EXPECT_EQ(dense_strides({2, 3, 4}), (Strides{12, 4, 1}));
  EXPECT_EQ(broadcast_strides({3, 1}, {1, 1}, {2, 3, 4}), (Strides{0, 1, 0}));
  EXPECT_TRUE(fails("cannot broadcast 3 to 4", [] { broadcast_strides({3}, {1}, {4}); }));
  EXPECT_EQ(normalize_axis(-1, 3), 2);
  EXPECT_TRUE(fails("out of range", [] { normalize_axis(3, 3); }));
  EXPECT_EQ(to_string(Shape{}), "scalar");
}

TEST(Convert, FloatsTruncateAndSaturate) {
  const Tensor x = floats({6}, {-1.9, 2.9, 300, -300, NAN, INFINITY});
  EXPECT_EQ(to_vector<std::int8_t>(x), (std::vector<std::int8_t>{-1, 2, 127, -128, 0, 127}));
  EXPECT_EQ(to_vector<std::uint8_t>(x), (std::vector<std::uint8_t>{0, 2, 255, 0, 0, 255}));
  EXPECT_EQ(to_vector<std::int64_t>(x).back(), std::numeric_limits<std::int64_t>::max());
  EXPECT_EQ(to_vector<bool>(floats({3}, {0, 0.25, NAN})), (std::vector{false, true, true}));
}

TEST(Convert, IntegersWrap) {
  const Tensor x = integers({3}, {257, -1, 256});
  EXPECT_EQ(to_vector<std::uint8_t>(x), (std::vector<std::uint8_t>{1, 255, 0}));
  EXPECT_EQ(to_vector<bool>(x), (std::vector{true, true, true}));
}

TEST(Convert, SixteenBitFloatsRoundOnceToNearestEven) {
  const auto through = [](DType dtype, double x) { return to_vector<double>(tensor(dtype, {}, {x}))[0]; };
  EXPECT_EQ(through(DType::f16, 2049), 2048);
  EXPECT_EQ(through(DType::f16, 2051), 2052);
  EXPECT_EQ(through(DType::f16, 2049 + 1e-9), 2050);
  EXPECT_EQ(through(DType::f16, 65519), 65504);
  EXPECT_EQ(through(DType::f16, 65520), INFINITY);
  EXPECT_EQ(through(DType::f16, 0x1p-25), 0);
  EXPECT_EQ(through(DType::f16, -0x3p-25), -0x1p-23);
  EXPECT_EQ(through(DType::bf16, 257), 256);
  EXPECT_EQ(through(DType::bf16, 259), 260);
  EXPECT_TRUE(std::isnan(through(DType::bf16, NAN)));
}

TEST(Convert, EveryFloat16MeansWhatItsFieldsSay) {
  for (std::uint32_t bits = 0; bits < 0x7C00; ++bits) {
    const int exponent = static_cast<int>(bits >> 10);
    const double value = std::ldexp((bits & 0x3FF) + (exponent > 0 ? 1024 : 0), std::max(exponent, 1) - 25);
    ASSERT_EQ(from_float16(bits), value);
    ASSERT_EQ(to_float16(static_cast<float>(-value)), bits | 0x8000);
  }
  EXPECT_TRUE(std::isnan(from_float16(to_float16(NAN))));
}

TEST(TensorFromBytes, CopiesOnlyWhatIsMisaligned) {
  alignas(4) const std::array<std::uint8_t, 5> bytes = {1, 2, 0, 0, 0};
  const std::span all = std::as_bytes(std::span(bytes));
  EXPECT_EQ(tensor_from_bytes(DType::i32, {}, all.first(4), nullptr).data(), all.data());
  EXPECT_EQ(tensor_from_bytes(DType::i32, {}, all.last(4), nullptr).values<int>()[0], 2);
  EXPECT_EQ(tensor_from_bytes(DType::boolean, {5}, all, nullptr).data()[1], std::byte{1});
  EXPECT_TRUE(
      fails("takes 8 bytes, but there are 5", [&] { tensor_from_bytes(DType::i32, {2}, all, nullptr); }));
}

/// A layout of `shape` with its axes in any order, and some of them reversed or spread out.
struct RandomLayout {
  RandomLayout(const Shape& shape, std::mt19937& random) : strides(shape.size()) {
    std::vector<std::size_t> order(shape.size());
    std::iota(order.rbegin(), order.rend(), 0);
    if (random() % 2 == 0) {
      std::ranges::shuffle(order, random);
    }
    for (const std::size_t axis : order) {
      span *= random() % 5 == 0 ? 2 : 1;
      strides[axis] = random() % 5 == 0 ? -span : span;
      origin += strides[axis] < 0 ? span * (shape[axis] - 1) : 0;
      span *= shape[axis];
    }
  }

  Strides strides;
  std::int64_t origin = 0;
  std::int64_t span = 1;
};

TEST(CopyStrided, AgreesWithCopyingOneElementAtATime) {
  std::mt19937 random(1);
  for (int round = 0; round < 300; ++round) {
    Shape shape(random() % 5);
    std::ranges::generate(shape, [&] { return 1 + random() % (shape.size() <= 2 ? 70 : 5); });
    const std::size_t size = std::array{1, 2, 4, 8, 3}[round % 5];
    const RandomLayout from(shape, random);
    const RandomLayout to(shape, random);
    std::vector<std::byte> source(from.span * size);
    std::ranges::generate(source, [&] { return static_cast<std::byte>(random()); });

    std::vector<std::byte> actual(to.span * size);
    std::vector<std::byte> expected = actual;
    copy_strided(shape, size, &source[from.origin * size], from.strides, &actual[to.origin * size],
                 to.strides);
    for (Odometer at(shape); !at.done(); at.next()) {
      std::memcpy(&expected[(to.origin + at.offset(to.strides)) * size],
                  &source[(from.origin + at.offset(from.strides)) * size], size);
    }
    ASSERT_TRUE(actual == expected) << "round " << round;
  }
}

}  // namespace
}  // namespace strop::test
