// Tactics that multiply less round differently from a plain sum. These are the inputs on which that would
// show.

#include <gtest/gtest.h>

#include <cmath>

#include "cpu/backend.h"
#include "cpu/planner.h"
#include "cpu/tactic_check.h"
#include "reference/evaluate.h"

namespace strop::cpu {
namespace {

constexpr std::int64_t kRows = 24;
constexpr std::int64_t kDepth = 700;
constexpr std::int64_t kColumns = 64;

using Scale = std::function<float(std::int64_t row, std::int64_t column)>;

Tensor scaled(const Tensor& matrix, const Scale& scale) {
  const std::int64_t columns = matrix.shape().back();
  for (std::int64_t i = 0; i < matrix.size(); ++i) {
    matrix.values<float>()[i] *= scale(i / columns, i % columns);
  }
  return matrix;
}

/// The largest relative error of any row or column of a paired product, on any instruction set. The inputs
/// are all positive, as after a ReLU.
double paired_error(const Scale& input_scale, const Scale& weight_scale) {
  RandomCase test(1);
  const Tensor input = test.noise({kRows, kDepth});
  std::ranges::for_each(input.values<float>(), [](float& x) { x = std::abs(x); });
  Value* weights = test.constant(scaled(test.noise({kDepth, kColumns}), weight_scale));
  test.output(test.graph.add_node(op::MatMul{}, {test.input(scaled(input, input_scale)), weights})->output());
  const Tensor expected = reference::evaluate_graph(test.graph, test.inputs).front();
  const std::int64_t width = expected.shape().back();

  double worst = 0;
  for (const Isa isa : supported_isas()) {
    WeightStore store;
    const auto paired = [](const Problem&, const std::vector<Offer>& offers) -> const Tactic& {
      const auto found =
          std::ranges::find(offers, "direct_paired", [](const Offer& o) { return o.tactic->name; });
      return *(found != offers.end() ? *found : offers.front()).tactic;
    };
    const auto plan = make_plan(test.graph, {.isa = isa, .separate_adders = true}, store, paired);
    EXPECT_TRUE(std::ranges::count(plan->layers(), "direct_paired", &Layer::tactic) == 1);
    const Tensor actual = run_plan(*plan, test.graph, test.inputs).front();
    std::vector<double> errors(kRows + width);
    std::vector<double> sizes(kRows + width, 1e-300);
    for (std::int64_t i = 0; i < expected.size(); ++i) {
      const double wanted = expected.values<float>()[i];
      for (const std::int64_t line : {i / width, kRows + i % width}) {
        errors[line] += std::pow(actual.values<float>()[i] - wanted, 2);
        sizes[line] += wanted * wanted;
      }
    }
    for (std::size_t line = 0; line < errors.size(); ++line) {
      const double error = std::sqrt(errors[line] / sizes[line]);
      worst = error <= worst ? worst : error;
    }
  }
  return worst;
}

float unit(std::int64_t /*row*/, std::int64_t /*column*/) {
  return 1;
}

float ten_to(std::int64_t exponent) {
  return std::pow(10.0F, static_cast<float>(exponent));
}

/// Zero, and then scales from 1e-25 to 1e30. Many share the largest, so that the size of a line that crosses
/// them does not rest on one sum, which might happen to cancel.
float spread(std::int64_t index) {
  return index == 0 ? 0 : ten_to(std::min<std::int64_t>(5 * index - 30, 30));
}

TEST(PairedProducts, KeepEachColumnAccurateWhateverItsScale) {
  EXPECT_LT(paired_error(unit, [](std::int64_t, std::int64_t j) { return spread(j); }), 3e-6);
}

TEST(PairedProducts, KeepEachRowAccurateWhateverItsScale) {
  EXPECT_LT(paired_error([](std::int64_t i, std::int64_t) { return spread(i); }, unit), 3e-6);
}

TEST(PairedProducts, BearLargeChannelsThatMeetSmallWeights) {
  EXPECT_LT(paired_error([](std::int64_t, std::int64_t k) { return ten_to(k % 7); },
                         [](std::int64_t k, std::int64_t) { return ten_to(-(k % 7)); }),
            3e-6);
}

TEST(PairedProducts, KeepAnOutlierOutOfColumnsThatIgnoreIt) {
  EXPECT_LT(paired_error([](std::int64_t i, std::int64_t k) { return k == 7 && i % 3 != 0 ? 1e6F : 1; },
                         [](std::int64_t k, std::int64_t j) { return k == 7 && j % 2 == 0 ? 0.0F : 1; }),
            3e-6);
}

TEST(Backend, KeepsSumsOfWholeNumbersExact) {
  RandomCase test(2);
  const auto whole = [&](const Shape& shape) {
    Tensor tensor = test.noise(shape);
    std::ranges::for_each(tensor.values<float>(), [](float& x) { x = std::round(40 * x); });
    return tensor;
  };
  const WindowAxis axis = {.size = 3, .pad_before = 1, .pad_after = 1};
  Value* x = test.input(whole({1, 16, 16, 64}));
  test.graph.add_output(
      "y", test.graph.add_node(op::Conv{{axis, axis}}, {x, test.constant(whole({3, 3, 64, 128}))})->output());
  const auto plan = make_backend({}, std::make_shared<WeightStore>())->plan(test.graph, false);
  expect_close(run_plan(*plan, test.graph, test.inputs).front(),
               reference::evaluate_graph(test.graph, test.inputs).front(), 0);
}

}  // namespace
}  // namespace strop::cpu
