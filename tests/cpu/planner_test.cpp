// Whole plans: views, chains of bands, branches on lanes and the arena, on random networks.

#include "cpu/planner.h"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <thread>

#include "cpu/tactic_check.h"
#include "reference/evaluate.h"

namespace strop::cpu {
namespace {

/// Grows a network of windows, residuals, forks and joins from one image.
class RandomNetwork : public RandomCase {
 public:
  explicit RandomNetwork(unsigned seed) : RandomCase(seed) {
    Value* x = input(noise({one_of({1, 1, 2}), between(12, 48), one_of({1, 9, 20}), one_of({3, 16, 24})}));
    if (chance(0.3)) {
      x = graph.add_node(op::Transpose{{0, 1, 3, 2}}, {x})->output();
    }
    for (std::int64_t blocks = between(1, 3); blocks > 0; --blocks) {
      x = chance(0.3) ? fork(x) : sequence(x, true);
    }
    graph.add_output("y", chance(0.4) ? graph.add_node(op::Transpose{{0, 3, 1, 2}}, {x})->output() : x);
  }

 private:
  Window window(const Value& x, bool may_shrink) {
    const std::int64_t size = one_of({1, 2, 3, 3, 5});
    const std::int64_t stride = may_shrink && x.shape[1].value() > 8 && chance(0.3) ? 2 : 1;
    const WindowAxis axis = {size, stride, 1, (size - 1) / 2, size / 2};
    return {axis, x.shape[2] == 1 ? WindowAxis() : axis};
  }

  Value* layer(Value* x, Value* residual, bool may_shrink) {
    const std::int64_t channels = x->shape[3].value();
    const Window taps = window(*x, may_shrink && residual == nullptr);
    if (residual == nullptr && chance(0.25)) {
      return graph.add_node(op::Pool{static_cast<op::Pooling>(between(0, 1)), taps}, {x})->output();
    }
    const std::int64_t outputs =
        residual != nullptr ? residual->shape[3].value() : one_of({channels, 16, 40});
    const std::int64_t groups = outputs == channels && chance(0.5) ? channels : 1;
    const Tensor weights = noise({taps[0].size, taps[1].size, channels / groups, outputs});
    const Program epilogue = {2, {{residual != nullptr ? Function::add : Function::prelu, {0, 1}}}};
    Value* operand = residual != nullptr ? residual : constant(noise({outputs}));
    return graph.add_node(op::Conv{taps, groups}, {x, constant(weights), operand}, {}, epilogue)->output();
  }

  Value* sequence(Value* x, bool may_shrink) {
    std::vector<Value*> earlier = {x};
    for (std::int64_t count = between(1, 4); count > 0; --count) {
      Value* skip = earlier[between(0, std::ssize(earlier) - 1)];
      x = layer(x, skip->shape[1] == x->shape[1] && chance(0.4) ? skip : nullptr, may_shrink);
      earlier.push_back(x);
    }
    return x;
  }

  Value* fork(Value* x) {
    return graph.add_node(op::Concat{3}, {sequence(x, false), sequence(x, false)})->output();
  }
};

std::unique_ptr<Plan> plan_at_random(RandomNetwork& network, const Machine& machine, WeightStore& store) {
  return make_plan(
      network.graph, machine, store, [&](const Problem&, const std::vector<Offer>& offers) -> const Tactic& {
        return *offers[network.between(0, std::min<std::int64_t>(std::ssize(offers) - 1, 2))].tactic;
      });
}

TEST(Planner, RandomNetworksMatchTheReference) {
  int chains = 0;
  for (unsigned seed = 0; seed < 120 && !HasFailure(); ++seed) {
    RandomNetwork network(seed);
    SCOPED_TRACE(fmt::format("seed {}:\n{}", seed, to_string(network.graph)));
    const Tensor expected = reference::evaluate_graph(network.graph, network.inputs).front();
    for (const int threads : {1, 2, 5}) {
      const std::int64_t l2_bytes = network.one_of({32 << 10, 128 << 10});
      WeightStore store;
      const auto plan =
          plan_at_random(network, {best_isa(), threads, l2_bytes / 8, l2_bytes, l2_bytes, true}, store);
      expect_close(run_plan(*plan, network.graph, network.inputs).front(), expected, 1e-4);
      for (const Layer& layer : plan->layers()) {
        chains += layer.tactic.find('>') != std::string::npos ? 1 : 0;
      }
    }
  }
  EXPECT_GT(chains, 50);
}

TEST(Planner, CallersThatCompeteForWorkersGetTheSameBits) {
  for (unsigned seed = 0; seed < 6; ++seed) {
    RandomNetwork network(seed);
    WeightStore store;
    const auto plan = plan_at_random(network, Machine::local(4), store);
    const Tensor expected = run_plan(*plan, network.graph, network.inputs).front();
    std::vector<std::jthread> callers(3);
    for (std::jthread& caller : callers) {
      caller = std::jthread([&] {
        for (int run = 0; run < 10; ++run) {
          expect_close(run_plan(*plan, network.graph, network.inputs).front(), expected, 0);
        }
      });
    }
  }
}

}  // namespace
}  // namespace strop::cpu
