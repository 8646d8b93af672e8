#include "engine/result_shelf.h"

#include <gtest/gtest.h>

#include <optional>

namespace strop {
namespace {

TEST(ResultShelf, ReusesALargeResultOnlyOnceItsLastOwnerHasLetGo) {
  const Shape shape = {1 << 20};
  std::optional<ResultShelf> shelf(std::in_place);
  Tensor first = shelf->take(DType::f32, shape);
  const std::byte* memory = first.data();
  Tensor view = std::exchange(first, Tensor()).reshaped({2, 1 << 19});
  const Tensor second = shelf->take(DType::f32, shape);
  EXPECT_NE(second.data(), memory);

  view = Tensor();
  const Tensor third = shelf->take(DType::f32, shape);
  EXPECT_EQ(third.data(), memory);

  third.values<float>().back() = 1;
  shelf.reset();
  EXPECT_EQ(third.values<float>().back(), 1);
}

}  // namespace
}  // namespace strop
