#include "base/convert.h"
#include "engine/engines.h"
#include "engine/schedule.h"

namespace strop::testing {
namespace {

class Stages : public EngineTest {
 protected:
  std::ptrdiff_t stage_count() const {
    return std::ranges::count(make_schedule(graph_).steps, nullptr, &Schedule::Step::node);
  }

  /// The positions, as [count, 1], at which a vector is below zero.
  Value* negative_positions(Value* x) {
    return builder_.emit(op::NonZero{Dim::size_symbol("count")}, {builder_.apply(Function::less, x, 0.0)});
  }

  static Tensor number(std::int64_t value) { return Tensor::of<std::int64_t>({}, {value}); }
};

TEST_F(Stages, AGraphWithNoDynamicOperatorIsItsOwnStage) {
  graph_->add_output("y", builder_.apply(Function::exp, input("x", {Dim::size_symbol("length")})));
  const Schedule schedule = make_schedule(graph_);
  ASSERT_EQ(schedule.steps.size(), 1);
  EXPECT_EQ(schedule.steps[0].stage, graph_);
}

TEST_F(Stages, IndependentDynamicNodesShareOneCut) {
  for (const std::string name : {"a", "b", "c"}) {
    Value* x = input(name, {Dim::size_symbol(name)});
    graph_->add_output("from " + name,
                       builder_.apply(Function::exp, builder_.gather(x, negative_positions(x), 0)));
  }
  EXPECT_EQ(stage_count(), 2);
  const Engine loaded = engine();
  expect_reference_results(loaded, {noise({9}), noise({20}), noise({0})});
  expect_reference_results(loaded, {noise({30}), Tensor::zeros(DType::f32, {4}), noise({5})});
}

TEST_F(Stages, ANodeWaitsForASizeThatOnlyItsAttributesName) {
  Value* x = input("x", {40});
  const Dim count = negative_positions(x)->shape[0];
  graph_->add_output("y", builder_.apply(Function::exp, builder_.slice(x, 0, 0, count)));
  EXPECT_EQ(stage_count(), 2);
  const Engine loaded = engine();
  expect_reference_results(loaded, {noise({40})});
  expect_reference_results(loaded, {Tensor::zeros(DType::f32, {40})});
}

TEST_F(Stages, BranchesMayGiveDifferentSizes) {
  Value* x = input("x", {Dim::size_symbol("length")});
  const std::vector<Value*> results = builder_.branch(
      input("twice", {}, DType::boolean),
      [&](Builder& inner) {
        return std::vector{inner.concat({x, x}, 0)};
      },
      [&](Builder& /*inner*/) { return std::vector{x}; });
  graph_->add_output("y", builder_.add(results[0], 1.0));
  const Engine loaded = engine();
  for (const bool twice : {true, false, true}) {
    expect_reference_results(loaded, {noise({3}), Tensor::of<bool>({}, {twice})});
  }
}

TEST_F(Stages, LoopsCarryGrowingValuesAndStackOthers) {
  Value* x = input("x", {2});
  const auto body = [&](Builder& inner, Value* trip, const std::vector<Value*>& carried) {
    Value* item = inner.multiply(x, inner.cast(trip, DType::f32));
    return Builder::Trip{.carried = {inner.concat({carried[0], item}, 0)}, .stacked = {item}};
  };
  const std::vector<Value*> results = builder_.loop(input("trips", {}, DType::i64), nullptr, {x}, body);
  graph_->add_output("joined", results[0]);
  graph_->add_output("stacked", builder_.apply(Function::tanh, results[1]));
  const Engine loaded = engine();
  for (const std::int64_t trips : {3, 0, 100}) {
    expect_reference_results(loaded, {noise({2}), number(trips)});
  }
}

TEST_F(Stages, ResultsShareNothingWithInputsOrEachOther) {
  Value* x = input("x", {2});
  Value* positions = negative_positions(x);
  graph_->add_output("same", x);
  graph_->add_output("first", positions);
  graph_->add_output("second", positions);
  const std::vector<Tensor> inputs = {Tensor::of<float>({2}, {-1, 1})};
  const std::vector<Tensor> results = engine().run(inputs);
  EXPECT_NE(results[0].data(), inputs[0].data());
  EXPECT_NE(results[1].data(), results[2].data());
}

TEST_F(Stages, StateOutlastsRunsOfADynamicGraph) {
  Value* seen = graph_->add_state("seen", number(0));
  const Dim count = negative_positions(input("x", {3}))->shape[0];
  graph_->set_next_state(seen, builder_.add(seen, builder_.from_dim(count)));
  graph_->add_output("before", seen);
  Context context = engine().context();
  const std::vector<Tensor> inputs = {Tensor::of<float>({3}, {-1, 1, -1})};
  for (const std::int64_t expected : {0, 2, 4}) {
    EXPECT_THAT([&] { context.run(inputs, std::vector{noise({1})}); },
                fails_with("output 'before' is int64"));
    EXPECT_EQ(to_vector<std::int64_t>(context.run(inputs)[0])[0], expected);
  }
}

}  // namespace
}  // namespace strop::testing
