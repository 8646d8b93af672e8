#include "calibrate/array_samples.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <numeric>

#include "base/convert.h"

namespace strop {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

Tensor counting(const Shape& shape, DType dtype = DType::f32) {
  const Tensor tensor(DType::i32, shape);
  std::iota(tensor.values<int>().begin(), tensor.values<int>().end(), 0);
  return convert(tensor, dtype);
}

TensorInfo taking(Shape shape, DType dtype = DType::f32) {
  return {.name = "x", .dtype = dtype, .shape = std::move(shape)};
}

std::vector<Sample> dealt(const std::vector<Tensor>& arrays, const std::vector<TensorInfo>& inputs) {
  std::vector<Sample> samples;
  const SampleStream next = samples_in(arrays, inputs);
  while (std::optional<Sample> sample = next()) {
    samples.push_back(*sample);
  }
  return samples;
}

/// The shape of each sample, and its first element.
std::vector<std::string> outline(const Tensor& array, const TensorInfo& input) {
  std::vector<std::string> lines;
  for (const Sample& sample : dealt({array}, {input})) {
    EXPECT_EQ(sample[0].dtype(), input.dtype);
    lines.push_back(to_string(sample[0].shape()) + " from " + std::to_string(to_vector<int>(sample[0])[0]));
  }
  return lines;
}

TEST(ArraySamples, MayLackTheBatchAxisOrHaveOneMore) {
  EXPECT_THAT(outline(counting({1, 3}), taking({1, 3})), ElementsAre("1x3 from 0"));
  EXPECT_THAT(outline(counting({3}), taking({kAnySize, 3})), ElementsAre("1x3 from 0"));
  EXPECT_THAT(outline(counting({3}), taking({2, 3})), ElementsAre("2x3 from 0"));
  EXPECT_THAT(outline(counting({2, 40, 3}), taking({kAnySize, 3})),
              ElementsAre("40x3 from 0", "40x3 from 120"));
  EXPECT_THAT(outline(counting({2}), taking({})), ElementsAre("scalar from 0", "scalar from 1"));
  EXPECT_THAT(outline(counting({5, 3}), {.name = "any rank"}), ElementsAre("5x3 from 0"));
}

TEST(ArraySamples, AreDealtIntoBatches) {
  EXPECT_THAT(outline(counting({2, 3}), taking({1, 3})), ElementsAre("1x3 from 0", "1x3 from 3"));
  EXPECT_THAT(outline(counting({40, 3}), taking({kAnySize, 3})), ElementsAre("32x3 from 0", "8x3 from 96"));
  EXPECT_THAT(to_vector<int>(dealt({counting({3, 1})}, {taking({2, 1})}).at(1)[0]), ElementsAre(2, 0));

  TensorInfo bounded = taking({kAnySize, 3});
  bounded.range = ShapeRange{{2, 3}, {2, 3}, {4, 3}};
  EXPECT_THAT(outline(counting({3, 3}), bounded), ElementsAre("2x3 from 0", "2x3 from 6"));
}

TEST(ArraySamples, GoTogether) {
  const std::vector<Sample> samples = dealt({counting({3, 2}), counting({})}, {taking({1, 2}), taking({})});
  ASSERT_EQ(samples.size(), 3);
  EXPECT_EQ(samples[2][1].shape(), Shape{});
  EXPECT_EQ(
      dealt({counting({50, 2}), counting({70, 2})}, {taking({kAnySize, 2}), taking({kAnySize, 2})}).size(),
      1);
  EXPECT_THAT(
      [] {
        dealt({counting({3, 2}), counting({2, 2})}, {taking({1, 2}), taking({1, 2})});
      },
      ThrowsMessage<Error>(HasSubstr("has 2 samples, but another has 3")));
}

TEST(ArraySamples, ChangeWidthButNotKind) {
  EXPECT_THAT(outline(counting({1, 3}, DType::f64), taking({1, 3})), ElementsAre("1x3 from 0"));
  EXPECT_THAT(outline(counting({1, 3}, DType::i32), taking({1, 3}, DType::i64)), ElementsAre("1x3 from 0"));
  EXPECT_THAT(
      [] {
        outline(counting({1, 3}, DType::u8), taking({1, 3}));
      },
      ThrowsMessage<Error>(HasSubstr("is float32, but its array is uint8")));
  EXPECT_THAT(
      [] {
        outline(counting({1, 4}), taking({1, 3}));
      },
      ThrowsMessage<Error>(HasSubstr("is 1x3, but its array is 1x4")));
  EXPECT_THAT([] { outline(counting({0, 3}), taking({1, 3})); }, ThrowsMessage<Error>(HasSubstr("is empty")));
  EXPECT_THAT(
      [] {
        outline(counting({2, 3}), taking({0, 3}));
      },
      ThrowsMessage<Error>(HasSubstr("a batch of 0")));
}

}  // namespace
}  // namespace strop
