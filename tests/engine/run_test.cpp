#include <atomic>
#include <cstdlib>
#include <new>
#include <thread>

#include "base/convert.h"
#include "engine/engines.h"

namespace {

std::atomic<std::int64_t> allocation_count = 0;

}  // namespace

// A tensor's elements come with a control block from here, so this sees those too.
void* operator new(std::size_t size) {
  ++allocation_count;
  void* const memory = std::malloc(std::max<std::size_t>(size, 1));
  return memory != nullptr ? memory : throw std::bad_alloc();
}

void* operator new(std::size_t size, const std::nothrow_t& /*tag*/) noexcept {
  return operator new(size);
}

void operator delete(void* memory) noexcept {
  std::free(memory);
}

void operator delete(void* memory, std::size_t /*size*/) noexcept {
  std::free(memory);
}

namespace strop::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;

template <class Body>
std::int64_t allocations_in(const Body& body) {
  const std::int64_t before = allocation_count;
  body();
  return allocation_count - before;
}

class Running : public EngineTest {
 protected:
  /// y = tanh(x + 1), for x of this shape.
  Engine simple_engine(const Dims& shape) {
    graph_->add_output("y", builder_.apply(Function::tanh, builder_.add(input("x", shape), 1.0)));
    return engine();
  }

  /// Gives the sum of all its inputs so far.
  Engine summing_engine() {
    Value* total = graph_->add_state("total", Tensor::of<float>({1}, {100}));
    Value* next = builder_.add(total, input("x", {1}));
    graph_->set_next_state(total, next);
    graph_->add_output("y", next);
    return engine();
  }

  const std::vector<Tensor> one_ = {Tensor::of<float>({1}, {1})};
};

TEST_F(Running, TakesTensorsByName) {
  Value* a = input("a", {2});
  Value* b = input("b", {2});
  graph_->add_output("difference", builder_.subtract(a, b));
  const NamedTensors results =
      engine().run({{"b", Tensor::of<float>({2}, {1, 2})}, {"a", Tensor::of<float>({2}, {5, 9})}});
  EXPECT_THAT(to_vector<float>(results.at("difference")), ElementsAre(4, 7));
}

TEST_F(Running, RefusesWrongInputsAndListsTheRightOnes) {
  const Engine loaded = simple_engine({Dim::size_symbol("batch"), 3});
  const auto refuses = [&](const NamedTensors& inputs, const std::string& fault) {
    EXPECT_THAT([&] { loaded.run(inputs); }, AllOf(fails_with(fault), fails_with("x: float32 batch x 3")));
  };
  refuses({{"data", noise({1, 3})}}, "there is no input 'data'");
  refuses({}, "input 'x' is missing");
  refuses({{"x", Tensor::zeros(DType::f64, {1, 3})}}, "input 'x' is float64, not float32");
  refuses({{"x", noise({1, 4})}}, "cannot have the shape 1x4");
  refuses({{"x", noise({3})}}, "cannot have the shape 3");
  expect_reference_results(loaded, {noise({2, 3})});
}

TEST_F(Running, AllocatesNothingIntoTheCallersOutputs) {
  const Engine loaded = simple_engine({Dim::size_symbol("batch"), 4096});
  const std::vector<Tensor> inputs = {noise({32, 4096})};
  const std::vector<Tensor> outputs = {Tensor(DType::f32, {32, 4096})};
  Context context = loaded.context();
  loaded.run(inputs, outputs);
  context.run(inputs, outputs);
  EXPECT_EQ(allocations_in([&] { loaded.run(inputs, outputs); }), 0);
  EXPECT_EQ(allocations_in([&] { context.run(inputs, outputs); }), 0);
  EXPECT_EQ(to_vector<float>(outputs[0]), to_vector<float>(loaded.run(inputs)[0]));
}

TEST_F(Running, AllocatesOnlyTheOutputsThatItHandsBack) {
  const Engine loaded = summing_engine();
  loaded.run(one_);
  const Shape shape = {1};
  const std::int64_t for_outputs =
      allocations_in([&] { std::vector<Tensor>().emplace_back(DType::f32, shape); });
  EXPECT_EQ(allocations_in([&] { loaded.run(one_); }), for_outputs);
}

TEST_F(Running, RefusesOutputsThatDoNotFitOrOverlap) {
  const Engine loaded = simple_engine({4});
  const std::vector<Tensor> inputs = {noise({4})};
  EXPECT_THAT([&] { loaded.run(inputs, std::vector{noise({5})}); }, fails_with("output 'y' is float32 4"));
  EXPECT_THAT([&] { loaded.run(inputs, {}); }, fails_with("0 outputs are given"));
  EXPECT_THAT([&] { loaded.run(inputs, inputs); }, fails_with("shares memory"));
}

TEST_F(Running, TellsOverlapFromAdjacencyInOneBlock) {
  const Engine loaded = simple_engine({4});
  const Tensor block = noise({12});
  const auto part = [&](int first) {
    return std::vector{Tensor(DType::f32, {4}, block.data() + first * sizeof(float))};
  };
  EXPECT_NO_THROW(loaded.run(part(4), part(0)));
  EXPECT_NO_THROW(loaded.run(part(4), part(8)));
  EXPECT_THAT([&] { loaded.run(part(4), part(1)); }, fails_with("shares memory"));
  EXPECT_THAT([&] { loaded.run(part(4), part(7)); }, fails_with("shares memory"));
}

TEST_F(Running, TakesMoreShapesThanItKeepsPlansFor) {
  const Engine loaded = simple_engine({Dim::size_symbol("length")});
  for (int step = 0; step < 300; ++step) {
    expect_reference_results(loaded, {noise({step * 37 % 101})});
  }
}

TEST_F(Running, KeepsStateInAContextUntilItIsReset) {
  const Engine loaded = summing_engine();
  Context first = loaded.context();
  Context second = loaded.context();
  const auto next = [&](Context& context) { return to_vector<float>(context.run(one_)[0])[0]; };
  EXPECT_EQ(next(first), 101);
  EXPECT_EQ(next(first), 102);
  EXPECT_EQ(next(second), 101);
  first.reset();
  EXPECT_EQ(next(first), 101);
  EXPECT_EQ(next(second), 102);
}

TEST_F(Running, StartsEveryRunOfTheEngineFromTheInitialState) {
  const Engine loaded = summing_engine();
  EXPECT_THAT(to_vector<float>(loaded.run(one_)[0]), ElementsAre(101));
  EXPECT_THAT(to_vector<float>(loaded.run(one_)[0]), ElementsAre(101));
}

TEST_F(Running, LetsAContextOutliveItsEngine) {
  Context context = summing_engine().context();
  EXPECT_THAT(to_vector<float>(context.run(one_)[0]), ElementsAre(101));
}

TEST_F(Running, DrawsAfreshUnlessSeeded) {
  graph_->add_output("noise", builder_.random({8}, true));
  const auto draw = [](auto&& runner) { return to_vector<float>(runner.run(std::vector<Tensor>())[0]); };
  const Engine seeded = engine({.seed = 7});
  const std::vector<float> first = draw(seeded);
  const std::vector<float> second = draw(seeded);
  EXPECT_NE(first, second);

  Context context = seeded.context();
  EXPECT_EQ(draw(context), first);
  EXPECT_EQ(draw(context), second);
  context.reset();
  EXPECT_EQ(draw(context), first);
  EXPECT_NE(draw(seeded.context(8)), first);

  const Engine unseeded = engine();
  EXPECT_NE(draw(unseeded), draw(engine()));
  EXPECT_NE(draw(unseeded.context()), draw(unseeded.context()));
  EXPECT_EQ(draw(unseeded.context(7)), first);
}

TEST_F(Running, GivesManyThreadsTheSameBitsAsOne) {
  const Engine loaded = simple_engine({Dim::size_symbol("length")});
  std::atomic<int> mismatches = 0;
  {
    std::vector<std::jthread> threads;
    for (int thread = 0; thread < 8; ++thread) {
      const std::vector<Tensor> inputs = {noise({100 + thread % 3})};
      threads.emplace_back([&, inputs, expected = to_vector<float>(loaded.run(inputs)[0])] {
        for (int run = 0; run < 500; ++run) {
          mismatches += to_vector<float>(loaded.run(inputs)[0]) == expected ? 0 : 1;
        }
      });
    }
  }
  EXPECT_EQ(mismatches, 0);
}

TEST_F(Running, RefusesOptionsThatItCannotHonour) {
  simple_engine({1});
  EXPECT_THAT([&] { engine({.precision = "int3"}); }, fails_with("there is no precision 'int3'"));
  EXPECT_THAT([&] { engine({.device = "tpu"}); }, fails_with("is not one of cpu, cuda"));
  EXPECT_THAT([&] { engine({.threads = -1}); }, fails_with("threads must be"));
}

}  // namespace
}  // namespace strop::testing
