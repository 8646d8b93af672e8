#include <gtest/gtest.h>

#include "cpu/tactic_check.h"

namespace strop::cpu {
namespace {

TEST(Resize, ResamplesAnyAxesInEveryMode) {
  check_tactics({"resize"}, 300, [](RandomCase& test) {
    const Shape shape = test.shape(test.between(1, 4), 1500);
    op::Resize resize = {.interpolation = static_cast<op::Interpolation>(test.between(0, 2)),
                         .coordinates = static_cast<op::Coordinates>(test.between(0, 6)),
                         .rounding = static_cast<op::Rounding>(test.between(0, 3)),
                         .exclude_outside = test.chance(0.2),
                         .antialias = test.chance(0.2)};
    for (const std::int64_t size : shape) {
      resize.axes.push_back({test.one_of({size, size, size, 2 * size, size / 3 + 1, size + 3})});
    }
    if (test.chance(0.5)) {
      resize.axes.back().size = shape.back();
    }
    test.output(resize, {test.strided_input(shape)});
  });
}

Shape some_images(RandomCase& test) {
  return {test.between(1, 2), test.between(1, 9), test.between(1, 9), test.one_of({1, 3, 16, 21})};
}

TEST(Sampling, FollowsAGridPastEveryBorder) {
  check_tactics({"sample_grid"}, 100, [](RandomCase& test) {
    const Shape shape = some_images(test);
    const op::GridSample sample = {static_cast<op::Interpolation>(test.between(0, 1)),
                                   static_cast<op::Border>(test.between(0, 2)), test.chance(0.5)};
    test.output(sample, {test.strided_input(shape),
                         test.strided_input({shape[0], test.between(1, 20), test.between(1, 20), 2})});
  });
}

TEST(Sampling, AveragesTheBinsOfRegions) {
  check_tactics({"sample_regions"}, 100, [](RandomCase& test) {
    const Shape shape = some_images(test);
    const std::int64_t boxes = test.between(1, 9);
    const op::RoiAlign align = {test.between(1, 4), test.between(1, 4), test.one_of({0, 0, 1, 2, 7}), 4,
                                test.chance(0.5)};
    test.output(align, {test.strided_input(shape), test.strided_input({boxes, 4}),
                        test.input(test.integers(DType::i64, {boxes}, 0, shape[0] - 1))});
  });
}

TEST(Sampling, CropsBoxesThatLeaveTheImage) {
  check_tactics({"sample_crops"}, 50, [](RandomCase& test) {
    const Shape shape = some_images(test);
    const std::int64_t boxes = test.between(1, 9);
    const op::CropAndResize crop = {test.between(1, 12), test.between(1, 12), op::Interpolation::linear, 5};
    test.output(crop, {test.strided_input(shape), test.strided_input({boxes, 4}),
                       test.input(test.integers(DType::i32, {boxes}, 0, shape[0] - 1))});
  });
}

}  // namespace
}  // namespace strop::cpu
