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

}  // namespace
}  // namespace strop::cpu
