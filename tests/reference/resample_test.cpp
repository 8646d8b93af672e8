#include "reference/results.h"

namespace strop::test {
namespace {

using op::Coordinates;
using op::Interpolation;

/// Resizes 0, 1, 2, 3, whose linear samples are their own positions.
testing::AssertionResult resizes_ramp(const op::Resize& resize, const std::vector<double>& expected) {
  return same(result(resize, {counting({4})}), floats({std::ssize(expected)}, expected), 1e-6);
}

TEST(Resize, MapsCoordinatesInEveryWay) {
  const auto linear = [](Coordinates coordinates, const op::ResizeAxis& axis) {
    return op::Resize{.axes = {axis},
                      .interpolation = Interpolation::linear,
                      .coordinates = coordinates,
                      .extrapolation = 9};
  };
  EXPECT_TRUE(resizes_ramp(linear(Coordinates::half_pixel, {5}), {0, 0.7, 1.5, 2.3, 3}));
  EXPECT_TRUE(resizes_ramp(linear(Coordinates::half_pixel, {2, 0.625}), {0.3, 1.9}));
  EXPECT_TRUE(resizes_ramp(linear(Coordinates::half_pixel_symmetric, {2, 0.625}), {0.7, 2.3}));
  EXPECT_TRUE(resizes_ramp(linear(Coordinates::pytorch_half_pixel, {1}), {0}));
  EXPECT_TRUE(resizes_ramp(linear(Coordinates::tf_half_pixel_for_nearest, {2}), {1, 3}));
  EXPECT_TRUE(resizes_ramp(linear(Coordinates::align_corners, {3}), {0, 1.5, 3}));
  EXPECT_TRUE(resizes_ramp(linear(Coordinates::asymmetric, {5}), {0, 0.8, 1.6, 2.4, 3}));
  EXPECT_TRUE(resizes_ramp(linear(Coordinates::crop, {3, 0, 0.5, 1.5}), {1.5, 3, 9}));
}

TEST(Resize, RoundsToTheNearestInEveryWay) {
  const auto nearest = [](op::Rounding rounding) {
    return op::Resize{.axes = {{5}}, .coordinates = Coordinates::align_corners, .rounding = rounding};
  };
  EXPECT_TRUE(resizes_ramp(nearest(op::Rounding::floor), {0, 0, 1, 2, 3}));
  EXPECT_TRUE(resizes_ramp(nearest(op::Rounding::ceil), {0, 1, 2, 3, 3}));
  EXPECT_TRUE(resizes_ramp(nearest(op::Rounding::half_down), {0, 1, 1, 2, 3}));
  EXPECT_TRUE(resizes_ramp(nearest(op::Rounding::half_up), {0, 1, 2, 2, 3}));
}

TEST(Resize, FiltersAtTheEdges) {
  // Halfway between elements, the cubic's weights are -3, 19, 19 and -3 thirty-seconds.
  op::Resize resize = {.axes = {{2}}, .interpolation = Interpolation::cubic};
  EXPECT_TRUE(resizes_ramp(resize, {13.0 / 32, 83.0 / 32}));
  resize.exclude_outside = true;
  EXPECT_TRUE(resizes_ramp(resize, {13.0 / 35, 92.0 / 35}));
  // Widened to twice its reach, the triangle's are 1, 3, 3 and 1 eighths.
  resize = {.axes = {{2}}, .interpolation = Interpolation::linear, .antialias = true};
  EXPECT_TRUE(resizes_ramp(resize, {5.0 / 8, 19.0 / 8}));
}

TEST(Resize, WorksOnSeveralAxesAndRoundsIntegers) {
  const op::Resize resize = {{{1}, {3}, {3}}, Interpolation::linear, Coordinates::align_corners};
  EXPECT_TRUE(same(result(resize, {tensor(DType::u8, {1, 2, 2}, {0, 2, 4, 9})}),
                   tensor(DType::u8, {1, 3, 3}, {0, 1, 2, 2, 4, 6, 4, 6, 9})));
}

TEST(GridSample, HasEveryBorder) {
  // The points lie at -1.5, 0.5 and 2.5 along a row of three, or at -1, 0.25 and 4 with aligned corners.
  const Tensor row = floats({1, 3, 1}, {10, 20, 40});
  const auto sampled = [&](op::Border border, bool aligned) {
    const Tensor grid =
        floats({1, 3, 1}, aligned ? std::vector{-2.0, -0.75, 3.0} : std::vector{-5.0 / 3, -1.0 / 3, 1.0});
    return result(op::GridSample{Interpolation::linear, border, aligned}, {row, grid});
  };
  EXPECT_TRUE(same(sampled(op::Border::zeros, false), floats({1, 3, 1}, {0, 15, 20}), 1e-5));
  EXPECT_TRUE(same(sampled(op::Border::clamp, false), floats({1, 3, 1}, {10, 15, 40}), 1e-5));
  EXPECT_TRUE(same(sampled(op::Border::reflect, false), floats({1, 3, 1}, {15, 15, 40}), 1e-5));
  EXPECT_TRUE(same(sampled(op::Border::reflect, true), floats({1, 3, 1}, {20, 12.5, 10})));
}

TEST(GridSample, ListsTheLastAxisFirstAndSurvivesAnyPoint) {
  const Tensor grid = floats({1, 1, 3, 2}, {1, -1, NAN, 0, 1e30, 0});
  EXPECT_TRUE(same(
      result(op::GridSample{Interpolation::nearest, op::Border::zeros, true}, {counting({1, 2, 3, 1}), grid}),
      floats({1, 1, 3, 1}, {2, 0, 0})));
}

TEST(RoiAlign, AveragesOrTakesTheLargestTerm) {
  // The second image is 16 + 4 y + x, and the box covers its pixels from (1, 0) to (2, 3).
  const std::vector<Tensor> inputs = {counting({2, 4, 4, 1}), floats({1, 4}, {0, 2, 8, 6}),
                                      integers({1}, {1})};
  EXPECT_TRUE(same(result(op::RoiAlign{1, 2, 0, 0.5}, inputs), floats({1, 1, 2, 1}, {22.5, 24.5})));
  EXPECT_TRUE(same(result(op::RoiAlign{1, 2, 0, 0.5, true, true}, inputs), floats({1, 1, 2, 1}, {25, 27})));
  EXPECT_TRUE(same(result(op::RoiAlign{1, 1, 1, 0.5, false}, inputs), floats({1, 1, 1, 1}, {26})));
}

TEST(CropAndResize, ExtrapolatesBeyondTheImage) {
  const std::vector<Tensor> inputs = {counting({1, 2, 3, 1}, DType::u8), floats({1, 4}, {0, 0.25, 1, 1.25}),
                                      integers({1}, {0})};
  EXPECT_TRUE(same(result(op::CropAndResize{1, 3, Interpolation::linear, -1}, inputs),
                   floats({1, 1, 3, 1}, {2, 3, -1})));
  EXPECT_TRUE(same(result(op::CropAndResize{1, 3, Interpolation::nearest, -1}, inputs),
                   floats({1, 1, 3, 1}, {4, 5, -1})));
}

}  // namespace
}  // namespace strop::test
