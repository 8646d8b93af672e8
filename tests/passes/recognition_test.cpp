#include <cmath>
#include <limits>

#include "support/network.h"

namespace strop::passes {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::Not;

/// A value with arithmetic, so that spellings read as they do in the frameworks.
struct Formula {
  Network* net = nullptr;
  Value* value = nullptr;

  Formula of(Function function) const { return {net, net->apply(function, value)}; }
  Formula with(Function function, double b) const { return {net, net->apply(function, value, b)}; }
  Formula with(Function function, Formula b) const { return {net, net->apply(function, value, b.value)}; }
  Formula reduced(op::Reduction reduction, int axis = -1) const {
    return {net, net->reduce(reduction, value, {axis}, true)};
  }
  Formula mean(int axis = -1) const { return reduced(op::Reduction::mean, axis); }
  Formula relu() const { return with(Function::maximum, 0.0); }
  Formula power(double exponent) const { return with(Function::power, exponent); }
  Formula channels() const { return {net, net->weights({value->shape.back().value()})}; }

  Formula operator+(auto b) const { return with(Function::add, b); }
  Formula operator-(auto b) const { return with(Function::subtract, b); }
  Formula operator*(auto b) const { return with(Function::multiply, b); }
  Formula operator/(auto b) const { return with(Function::divide, b); }
  Formula operator-() const { return of(Function::negate); }
};

Layers layers_of_formula(Formula (*formula)(Formula x)) {
  Network net;
  return net.optimized({formula({&net, net.input({net.symbol(3), 4, 8})}).value});
}

struct Spelling {
  std::string layer;
  Formula (*formula)(Formula x);
};

void expect_layers(const std::vector<Spelling>& spellings) {
  for (std::size_t i = 0; i < spellings.size(); ++i) {
    EXPECT_THAT(layers_of_formula(spellings[i].formula), ElementsAre(spellings[i].layer)) << "spelling " << i;
  }
}

TEST(Recognition, FindsSmoothActivations) {
  using enum Function;
  expect_layers({
      {"(silu)", [](Formula x) { return x.of(sigmoid) * x; }},
      {"(silu)", [](Formula x) { return x / ((-x).of(exp) + 1.0); }},
      {"(gelu)", [](Formula x) { return x * ((x / 1.4142135).of(erf) + 1.0) * 0.5; }},
      {"(gelu)", [](Formula x) { return x * 0.5 * ((x * 0.70710678).of(erf) + 1.0); }},
      {"(gelu, multiply)", [](Formula x) { return x * ((x / 1.4142135).of(erf) + 1.0) * 0.5 * 3.0; }},
      {"(gelu_tanh)",
       [](Formula x) { return x * 0.5 * (((x + x.power(3) * 0.044715) * 0.7978846).of(tanh) + 1.0); }},
      {"(gelu_tanh)",
       [](Formula x) { return x * 0.5 * ((x * 0.7978846 * (x * 0.044715 * x + 1.0)).of(tanh) + 1.0); }},
  });
}

TEST(Recognition, FindsPiecewiseActivations) {
  using enum Function;
  expect_layers({
      {"(clamp)", [](Formula x) { return x.with(minimum, 0.5).relu(); }},
      {"(hard_swish)", [](Formula x) { return x * (x + 3.0).relu().with(minimum, 6.0) / 6.0; }},
      {"(hard_swish)", [](Formula x) { return x * (x * 0.16666667 + 0.5).relu().with(minimum, 1.0); }},
      {"(prelu)", [](Formula x) { return x.relu() + x.channels() * (x - x.of(abs)) * 0.5; }},
      {"(prelu)", [](Formula x) { return x.relu() - x.channels() * (-x).relu(); }},
      {"(prelu)", [](Formula x) { return x.relu() + x.channels() * (-x).relu(); }},
      {"(prelu)", [](Formula x) { return x.relu() + x.with(minimum, 0.0) * 0.1; }},
      {"(prelu)", [](Formula x) { return (x * 0.2).with(maximum, x); }},
      {"(prelu)",
       [](Formula x) {
         return Formula{x.net, x.net->select(x.with(less, 0.0).value, (x * 0.2).value, x.value)};
       }},
  });
}

TEST(Recognition, LeavesNearMisses) {
  using enum Function;
  expect_layers({
      {"(multiply, maximum)", [](Formula x) { return (x * 2.0).with(maximum, x); }},
      {"(multiply, erf, add, multiply, multiply)",
       [](Formula x) { return x * ((x * 0.7).of(erf) + 1.0) * 0.5; }},
  });
  const auto crossed = [](Formula x) {
    return (x - x.mean(1)) / ((x - x.mean(1)).power(2).mean() + 1e-5).of(sqrt);
  };
  EXPECT_THAT(layers_of_formula(crossed), ElementsAre("Reduce", "(subtract)", "Normalize"));
}

TEST(Recognition, FindsNormalisations) {
  using enum Function;
  expect_layers({
      {"Normalize(multiply_add)",
       [](Formula x) {
         return (x - x.mean()) / ((x - x.mean()).power(2).mean() + 1e-5).of(sqrt) * x.channels() +
                x.channels();
       }},
      {"Normalize(multiply_add)",
       [](Formula x) {
         const Formula factor = ((x - x.mean()).power(2).mean() + 1e-3).of(rsqrt) * x.channels();
         return x * factor + (x.channels() - x.mean() * factor);
       }},
      {"Normalize(multiply_add)",
       [](Formula x) {
         const Formula factor = ((x * x).mean() - x.mean().power(2) + 1e-3).of(rsqrt) * x.channels();
         return x * factor + (-x.mean() * factor + x.channels());
       }},
      {"Normalize(multiply)",
       [](Formula x) {
         const Formula d = x - x.mean();
         return d * (((d.power(2).mean() - d.mean().power(2)).relu() + 1e-3).of(rsqrt) * x.channels());
       }},
      {"Normalize(multiply)",
       [](Formula x) { return x.channels() * (x * (x.power(2).mean() + 1e-6).of(sqrt).power(-1)); }},
  });
}

TEST(Recognition, FindsSoftmax) {
  expect_layers({{"Softmax", [](Formula x) {
                    const Formula e = (x - x.reduced(op::Reduction::maximum, 1)).of(Function::exp);
                    return e / e.reduced(op::Reduction::sum, 1);
                  }}});
}

class Attention : public testing::Test {
 protected:
  Value* heads(const Axes& order) {
    return net_.transpose(net_.reshape(net_.biased(net_.dense(x_, 32)), {2, length_, 2, 16}), order);
  }
  Value* scores() { return net_.multiply(net_.matmul(heads({0, 2, 1, 3}), heads({0, 2, 3, 1})), 0.25); }
  Value* attend(Value* weights) { return net_.matmul(weights, heads({0, 2, 1, 3})); }

  /// With one key for each of several queries, some rows are wholly masked.
  Value* masked(Value* x, double fill) {
    return net_.select(net_.input({2, 1, length_, 1}, DType::boolean), x, net_.scalar(fill, DType::f32));
  }

  Network net_;
  Dim length_ = net_.symbol(5);
  Value* x_ = net_.input({2, length_, 6});
};

TEST_F(Attention, BecomesOneProductAndOneAttention) {
  Value* y = attend(net_.softmax(net_.add(net_.input({2, 1, 1, length_}), scores()), 3));
  EXPECT_THAT(net_.optimized({y}),
              testing::UnorderedElementsAre("MatMul(add)", "Slice", "Slice", "Slice", "Transpose",
                                            "Transpose", "Transpose", "Attention"));
}

TEST_F(Attention, TakesScalesOnBothOperandsAndKeysTransposedInThreeAxes) {
  Value* k = net_.transpose(net_.reshape(heads({0, 2, 1, 3}), {4, length_, 16}), {0, 2, 1});
  k = net_.multiply(net_.reshape(k, {2, 2, 16, length_}), 0.5);
  Value* y = attend(net_.softmax(net_.matmul(net_.multiply(heads({0, 2, 1, 3}), 0.5), k), 3));
  EXPECT_THAT(net_.optimized({y}),
              testing::UnorderedElementsAre("MatMul(add)", "Slice", "Slice", "Slice", "Transpose",
                                            "Transpose", "Transpose", "Attention"));
}

TEST_F(Attention, SeesThroughHeadsThatAreFlattenedIntoTheBatch) {
  const auto flat = [&](Value* x) { return net_.reshape(x, {4, x->shape[2], x->shape[3]}); };
  Value* products =
      net_.matmul(flat(heads({0, 2, 1, 3})), net_.transpose(flat(heads({0, 2, 1, 3})), {0, 2, 1}));
  Value* scores =
      net_.add(net_.reshape(products, {2, 2, length_, length_}), net_.input({2, 1, length_, length_}));
  EXPECT_THAT(net_.optimized({net_.matmul(net_.softmax(flat(scores), 2), flat(heads({0, 2, 1, 3})))}),
              Contains("Attention"));
}

TEST_F(Attention, TakesAMaskWithSizesOfItsOwn) {
  Value* mask = net_.input({net_.symbol(2), 1, 1, net_.symbol(5)});
  EXPECT_THAT(net_.optimized({attend(net_.softmax(net_.add(scores(), mask), 3))}), Contains("Attention"));
}

TEST_F(Attention, BroadcastsSharedHeads) {
  const auto repeated = [&] {
    return net_.reshape(net_.expand(net_.input({2, 2, 1, length_, 4}), {2, 2, 3, length_, 4}),
                        {2, 6, length_, 4});
  };
  Value* scores = net_.matmul(net_.input({2, 6, 3, 4}), net_.transpose(repeated(), {0, 1, 3, 2}));
  Value* weights = net_.softmax(net_.add(scores, net_.input({2, 1, 3, length_})), 3);
  EXPECT_THAT(net_.optimized({net_.matmul(weights, repeated())}), ElementsAre("Attention"));
}

TEST_F(Attention, AveragesRowsThatAFiniteFillMasks) {
  EXPECT_THAT(net_.optimized({attend(net_.softmax(masked(scores(), -1e4), 3))}), Contains("Attention"));
}

TEST_F(Attention, ZeroesRowsUnderTheGuard) {
  Value* weights = net_.softmax(masked(scores(), -std::numeric_limits<double>::infinity()), 3);
  weights = net_.select(net_.apply(Function::is_nan, weights), net_.scalar(0, DType::f32), weights);
  EXPECT_THAT(net_.optimized({attend(weights)}),
              testing::AllOf(Contains("Attention"), Not(Contains("Softmax"))));
}

TEST_F(Attention, StaysApartWhereTheWeightsAreAnOutput) {
  Value* weights = net_.softmax(scores(), 3);
  EXPECT_THAT(net_.optimized({attend(weights), weights}), Not(Contains("Attention")));
  EXPECT_THAT(net_.log(), testing::HasSubstr("the attention weights are used elsewhere"));
}

TEST_F(Attention, NeedsSoftmaxOverTheKeys) {
  EXPECT_THAT(net_.optimized({attend(net_.softmax(scores(), 2))}), Not(Contains("Attention")));
}

}  // namespace
}  // namespace strop::passes
