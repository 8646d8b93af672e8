#include <gtest/gtest.h>

#include "cpu/backend.h"
#include "support/expect.h"
#include "support/random_case.h"

namespace strop::cpu {
namespace {

constexpr std::int64_t kVast = 2'000'000'000;

Tensor planned_result(const Op& op, const Tensor& x, const std::vector<Tensor>& constants = {}) {
  RandomCase layer(0);
  std::vector<Value*> inputs = {layer.input(x)};
  for (const Tensor& constant : constants) {
    inputs.push_back(layer.constant(constant));
  }
  layer.graph.add_output("y", layer.graph.add_node(op, inputs)->output());
  const auto backend = make_backend({}, std::make_shared<WeightStore>());
  return run_plan(*backend->plan(layer.graph, false), layer.graph, layer.inputs)[0];
}

TEST(VastWindows, CostOnlyWhatTheyRead) {
  const op::Pool pool = {op::Pooling::maximum, {{kVast, 1, 1, kVast / 2, kVast / 2}}};
  for (const DType dtype : {DType::f32, DType::u8}) {
    EXPECT_TRUE(test::same(planned_result(pool, test::counting({1, 2, 1}, dtype)),
                           test::tensor(dtype, {1, 3, 1}, {1, 1, 1})));
  }

  const Tensor three = test::floats({1, 1, 1}, {3});
  EXPECT_TRUE(test::same(planned_result(op::ConvTranspose{{{1, kVast}}}, three, {three}),
                         test::floats({1, 1, 1}, {9})));

  const op::Conv strided = {{{1, kVast, 1, kVast, 0}, {1, kVast, 1, 0, kVast}}};
  const Tensor pixel = three.reshaped({1, 1, 1, 1});
  EXPECT_TRUE(test::same(planned_result(strided, pixel, {pixel}), test::floats({1, 2, 2, 1}, {0, 0, 9, 0})));
}

}  // namespace
}  // namespace strop::cpu
