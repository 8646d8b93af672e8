#include "graph/fixture.h"

namespace strop::test {
namespace {

class ControlFlow : public GraphFixture {
 protected:
  /// Whether the sum of `x` is below `bound`.
  static Value* below(Builder& inner, Value* x, double bound) {
    return inner.apply(Function::less, inner.reduce(op::Reduction::sum, x, {0}, false), bound);
  }

  static Builder::Branch giving(Value* value) {
    return [value](Builder& /*inner*/) { return Values{value}; };
  }
};

TEST_F(ControlFlow, AKnownConditionBuildsOneBranch) {
  Value* x = input({2});
  EXPECT_EQ(builder.branch(builder.scalar(0, DType::boolean), nullptr, giving(x)), Values{x});
}

TEST_F(ControlFlow, BranchesCaptureAndMayDifferInSize) {
  Value* x = input({n});
  Value* y = input({1});
  Value* weight = builder.constant(floats({}, {10}));
  const Values results = builder.branch(
      below(builder, x, 0), [&](Builder& inner) { return Values{inner.multiply(x, weight)}; },
      [&](Builder& inner) {
        return Values{inner.concat({y, x}, 0)};
      });
  finish({results[0], builder.from_dims(results[0]->shape)});
  EXPECT_EQ(results[0]->producer->inputs.size(), 3);

  EXPECT_TRUE(same(run({floats({1}, {-1}), floats({1}, {7})})[0], floats({1}, {-10})));
  const std::vector<Tensor> outputs =
      reference::evaluate_graph(specialized(1), {floats({1}, {1}), floats({1}, {7})});
  EXPECT_TRUE(same(outputs[0], floats({2}, {7, 1})));
  EXPECT_TRUE(same(outputs[1], integers({1}, {2})));
}

TEST_F(ControlFlow, SpecializeInlinesABranchThatShapesChoose) {
  Value* x = input({n});
  const Values results = builder.branch(builder.apply(Function::less, builder.from_dim(n), 4), giving(x),
                                        [&](Builder& inner) { return Values{inner.slice(x, 0, 0, 4)}; });
  finish({builder.reshape(results[0], {1, results[0]->shape[0]})});
  EXPECT_EQ(operators(specialized(3)), "Reshape");
  EXPECT_EQ(operators(specialized(9)), "Slice Reshape");
  EXPECT_EQ(specialized(9).outputs()[0].value->shape, (Dims{1, 4}));
}

TEST_F(ControlFlow, ABranchThatDoesNotFitFailsOnlyWhenTaken) {
  Value* x = input({n});
  finish(builder.branch(below(builder, x, 0), giving(x),
                        [&](Builder& inner) { return Values{inner.slice(x, 0, 0, 4)}; }));
  const Graph fixed = specialized(1);
  EXPECT_TRUE(same(reference::evaluate_graph(fixed, {floats({1}, {-1})})[0], floats({1}, {-1})));
  EXPECT_TRUE(fails("at most 0, not 3", [&] { reference::evaluate_graph(fixed, {floats({1}, {1})}); }));
}

TEST_F(ControlFlow, BranchesOfTwoRanksAskForWhatSettlesTheCondition) {
  Value* x = input({n, m});
  Value* flat = builder.reshape(x, {n * m});
  const auto choose = [&](Value* condition) { builder.branch(condition, giving(x), giving(flat)); };
  EXPECT_THROW(choose(builder.apply(Function::equal, builder.from_dim(n), 1)), NeedsShapes);
  EXPECT_EQ(inputs_asked_by([&] { choose(input({1}, DType::boolean)); }), std::vector<std::string>{"x1"});
  EXPECT_TRUE(fails("float32[n x m] in one branch", [&] { choose(below(builder, flat, 0)); }));
}

TEST_F(ControlFlow, AShortLoopIsUnrolled) {
  const auto body = [](Builder& inner, Value* trip, const Values& carried) {
    Value* doubled = inner.multiply(carried[0], 2);
    return Builder::Trip{inner.apply(Function::less, trip, 1), {doubled}, {doubled}};
  };
  finish(builder.loop(nullptr, nullptr, {input({1})}, body));
  EXPECT_EQ(operators(graph), "multiply Reshape multiply Reshape Concat");
  EXPECT_TRUE(same(run({floats({1}, {3})})[1], floats({2, 1}, {6, 12})));
}

TEST_F(ControlFlow, ALoopCarriesOnlyWhatChanges) {
  Value* x = input({2});
  Value* axis = builder.from_dim(0);
  const auto body = [&](Builder& inner, Value* trip, const Values& carried) {
    Value* sum = inner.reduce(op::Reduction::sum, x, inner.integers_of(carried[0], "the axis"), false);
    return Builder::Trip{nullptr, {carried[0], inner.add(carried[1], sum)}, {trip}};
  };
  const Values results =
      builder.loop(builder.from_dim(100), nullptr, {axis, builder.scalar(0, DType::f32)}, body);
  finish(results);
  EXPECT_EQ(results[0], axis);
  EXPECT_EQ(results[1]->producer->as<op::Loop>()->carried_count, 1);
  EXPECT_EQ(results[2]->shape, Dims{100});
  const std::vector<Tensor> outputs = run({floats({2}, {1, 2})});
  EXPECT_TRUE(same(outputs[1], floats({}, {300})));
  EXPECT_TRUE(same(outputs[2], counting({100}, DType::i64)));
}

TEST_F(ControlFlow, CarriedValuesMayGrow) {
  Value* x = input({n});
  const auto body = [&](Builder& inner, Value* /*trip*/, const Values& carried) {
    Value* longer = inner.concat({carried[0], x}, 0);
    return Builder::Trip{below(inner, longer, 9), {longer}, {inner.from_dims(longer->shape), x}};
  };
  finish(builder.loop(nullptr, below(builder, x, 9), {x}, body));

  const std::vector<Tensor> outputs = reference::evaluate_graph(specialized(2), {floats({2}, {1, 2})});
  EXPECT_TRUE(same(outputs[0], floats({6}, {1, 2, 1, 2, 1, 2})));
  EXPECT_TRUE(same(outputs[1], integers({2, 1}, {4, 6})));
  EXPECT_TRUE(same(run({floats({3}, {5, 5, 5})})[2], floats({0, 3}, {})));
}

TEST_F(ControlFlow, CarriedValuesMayNotChangeRank) {
  const auto body = [](Builder& inner, Value* /*trip*/, const Values& carried) {
    return Builder::Trip{nullptr, {inner.unsqueeze(carried[0], {0})}};
  };
  EXPECT_TRUE(fails("a trip makes it float32[1 x 2]",
                    [&] { builder.loop(input({}, DType::i64), nullptr, {input({2})}, body); }));
}

TEST_F(ControlFlow, NestedBodiesReachValuesAndSizesOfAnyEnclosingGraph) {
  Value* x = input({n});
  Value* width = builder.cast(builder.reduce(op::Reduction::maximum, x, {0}, false), DType::i64);
  const auto outer_body = [&](Builder& outer, Value* row, const Values& total) {
    const auto inner_body = [&](Builder& inner, Value* column, const Values& sum) {
      Value* repeated = inner.expand(inner.gather(x, column, 0), inner.dims_of(width));
      return Builder::Trip{nullptr,
                           {inner.add(sum[0], inner.reduce(op::Reduction::sum, repeated, {0}, false))}};
    };
    return Builder::Trip{nullptr, outer.loop(outer.add(row, 1), nullptr, total, inner_body)};
  };
  finish(builder.loop(builder.from_dim(n), nullptr, {builder.scalar(0, DType::f32)}, outer_body));
  // Three times the running sums 1, 3 and 6.
  EXPECT_TRUE(same(run({floats({3}, {1, 2, 3})})[0], floats({}, {30})));
}

TEST_F(ControlFlow, EachTripDrawsFreshRandomNumbers) {
  const auto body = [](Builder& inner, Value* /*trip*/, const Values& /*carried*/) {
    return Builder::Trip{nullptr, {}, {inner.random({}, true)}};
  };
  finish(builder.loop(input({}, DType::i64), nullptr, {}, body));
  const std::vector<float> draws = to_vector<float>(run({integers({}, {2}), integers({2}, {5, 0})})[0]);
  EXPECT_NE(draws.at(0), draws.at(1));
}

Values nest(Builder& builder, Value* condition) {
  const auto deeper = [&](Builder& inner) { return nest(inner, condition); };
  return builder.branch(condition, deeper, deeper);
}

TEST_F(ControlFlow, EndlessNestingIsRefused) {
  Value* condition = builder.apply(Function::less, builder.random({}, true), 0.0);
  EXPECT_TRUE(fails("nest too deeply", [&] { nest(builder, condition); }));
}

}  // namespace
}  // namespace strop::test
