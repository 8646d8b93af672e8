// The audit, on a GPU that the reference stands in for.

#include "cuda/audit.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "base/convert.h"
#include "cpu/backend.h"
#include "cuda/offer_check.h"
#include "cuda/planner.h"
#include "cuda/trial.h"
#include "reference/evaluate.h"
#include "reference/layout.h"

namespace strop::cuda {
namespace {

/// A convolution that a pool joins, between random layouts and epilogues.
void add_pooled_convolution(GpuCase& test) {
  Value* const image =
      test.with_epilogue(op::Conv{{{3, 1, 1, 1, 1}, {3, 1, 1, 1, 1}}, 1},
                         {test.signal({1, 16, 16, 24}), test.constant(test.noise({3, 3, 24, 32}))});
  test.deliver(test.with_epilogue(op::Pool{op::Pooling::maximum, {{2, 2}, {2, 2}}}, {image}));
}

/// A planned graph whose memories are on the host, full of the trials' noise.
class Simulation {
 public:
  explicit Simulation(const std::function<void(GpuCase&)>& make, unsigned seed = 0,
                      Precision precision = Precision::fp32)
      : test_(seed), policy_({.general = {precision}}) {
    make(test_);
    test_.graph.remove_unused();
    planner_.emplace(test_.graph, chip_, policy_);
    for (const Memory& memory : planner_->memories()) {
      const std::int64_t size = elements_in(static_cast<std::int64_t>(memory.bytes), memory.dtype);
      const Tensor noise = noise_for({}, static_cast<int>(memories_.size()), memory.dtype);
      const Tensor repeated = reference::strided(noise, {size / noise.size() + 1, noise.size()}, {0, 1}, 0);
      memories_.push_back(memory.kind == Memory::Kind::constant ? memory.constant : repeated);
    }
  }

  const Planner& planner() const { return *planner_; }

  /// The task that a pool joins, or else the largest.
  const Problem& main() const {
    const auto bytes = [](const Task& task) {
      return task.problem.pool != nullptr ? HUGE_VAL : task.problem.bytes();
    };
    return std::ranges::max_element(planner_->tasks(), {}, bytes)->problem;
  }

  std::vector<Tensor> right_results(const Problem& problem) const {
    std::vector<Tensor> inputs;
    read(problem.inputs, inputs);
    read(problem.epilogue.operands, inputs);
    std::vector<Tensor> results = reference::evaluate_fused(problem.node->op, problem.node->epilogue, inputs);
    if (problem.pool == nullptr) {
      return results;
    }
    read(problem.pool_epilogue.operands, results);
    return reference::evaluate_fused(problem.pool->op, problem.pool->epilogue, results);
  }

  /// Stores the results as a kernel would, and audits them.
  bool is_faulty(const Problem& problem, const std::vector<Tensor>& results) const {
    for (std::size_t index = 0; index < results.size(); ++index) {
      const Operand& output = problem.outputs[index];
      const std::size_t width = size_of(output.dtype);
      copy_strided(
          output.shape(), width, convert(results[index], output.dtype).data(), dense_strides(output.shape()),
          memories_[output.layout.buffer].data() + output.layout.offset * width, output.layout.strides);
    }
    return Auditor(cpu::device(), 1).finds_fault(problem, [&](int memory) { return memories_[memory]; });
  }

  /// Audits the main task, once `spoil` has been at the elements of its last result.
  bool is_faulty_after(const std::function<void(std::span<float>)>& spoil) const {
    const std::vector<Tensor> results = right_results(main());
    spoil(results.back().values<float>());
    return is_faulty(main(), results);
  }

 private:
  void read(const std::vector<Operand>& operands, std::vector<Tensor>& tensors) const {
    for (const Operand& operand : operands) {
      const Layout& at = operand.layout;
      const Tensor stored = reference::strided(memories_[at.buffer], at.shape, at.strides, at.offset);
      tensors.push_back(convert(stored, DType::f32));
    }
  }

  GpuCase test_;
  Chip chip_;
  PrecisionPolicy policy_;
  std::optional<Planner> planner_;
  std::vector<Tensor> memories_;
};

/// Makes a graph of one program, over so many inputs.
auto program_of(const Program& program, const Shape& shape) {
  return [=](GpuCase& test) {
    std::vector<Value*> inputs(program.input_count);
    std::ranges::generate(inputs, [&] { return test.input(Tensor(DType::f32, shape)); });
    test.graph.add_output("y", test.node(op::Elementwise{program}, inputs));
  };
}

/// Makes a long LSTM, whose weights have this gain.
auto recurrence_of(float gain) {
  return [=](GpuCase& test) {
    constexpr std::int64_t kUnits = 64;
    const Tensor weights = test.noise({kUnits, 4 * kUnits});
    for (float& weight : weights.values<float>()) {
      weight *= gain / std::sqrt(static_cast<float>(kUnits));
    }
    test.output(op::Recurrent{}, {test.input(test.noise({200, 1, 4 * kUnits})), test.constant(weights),
                                  test.input(test.noise({1, kUnits})), test.input(test.noise({1, kUnits}))});
  };
}

constexpr std::array kAuditedPrecisions = {Precision::fp32, Precision::fp16, Precision::bf16};

TEST(GpuAudit, PassesRightResults) {
  for (unsigned seed = 0; seed < 24; ++seed) {
    const Simulation gpu(add_pooled_convolution, seed, kAuditedPrecisions[seed % kAuditedPrecisions.size()]);
    for (const Task& task : gpu.planner().tasks()) {
      EXPECT_FALSE(gpu.is_faulty(task.problem, gpu.right_results(task.problem))) << "seed " << seed;
    }
  }
}

TEST(GpuAudit, FindsAWrongTileButNotOneStrayElement) {
  for (unsigned seed = 0; seed < 12; ++seed) {
    const Simulation gpu(add_pooled_convolution, seed, kAuditedPrecisions[seed % kAuditedPrecisions.size()]);
    const auto spoil_a_tile = [&](std::span<float> elements) {
      std::ranges::fill(elements.last(elements.size() / 16), seed % 2 == 0 ? NAN : 1e4F);
    };
    EXPECT_FALSE(gpu.is_faulty_after([](std::span<float> elements) { elements[0] += 1e4F; })) << seed;
    EXPECT_TRUE(gpu.is_faulty_after(spoil_a_tile)) << seed;
  }
}

TEST(GpuAudit, FindsOneWrongChannelInALargeResult) {
  constexpr std::int64_t kChannels = 64;
  const Simulation gpu(program_of({1, {{Function::negate}}}, {4096, kChannels}));
  EXPECT_TRUE(gpu.is_faulty_after([](std::span<float> elements) {
    for (std::size_t at = 1; at < elements.size(); at += kChannels) {
      elements[at] += 1;
    }
  }));
}

TEST(GpuAudit, AllowsForAChaoticRecurrenceButNotForACalmOne) {
  const auto halve = [](std::span<float> elements) {
    std::ranges::for_each(elements, [](float& element) { element /= 2; });
  };
  EXPECT_FALSE(Simulation(recurrence_of(16)).is_faulty_after([](std::span<float>) {}));
  EXPECT_FALSE(Simulation(recurrence_of(1)).is_faulty_after([](std::span<float>) {}));
  EXPECT_TRUE(Simulation(recurrence_of(1)).is_faulty_after(halve));
}

TEST(GpuAudit, AllowsANanOnlyFromABound) {
  const auto spoil = [](std::span<float> elements) { std::ranges::fill(elements.first(50), NAN); };
  const Program bounded = {2, {{Function::sqrt, {1}}, {Function::minimum, {0, 2}}}};
  const Program plain = {2, {{Function::negate, {1}}, {Function::minimum, {2, 0}}}};
  EXPECT_FALSE(Simulation(program_of(bounded, {100})).is_faulty_after(spoil));
  EXPECT_TRUE(Simulation(program_of(plain, {100})).is_faulty_after(spoil));
}

TEST(GpuAudit, NoiseDiffersBetweenMemoriesAndAlongRoundStrides) {
  constexpr int kCount = 64;
  const Tensor noise = noise_for({}, 0, DType::f32);
  std::set<float> firsts;
  std::set<float> line;
  for (int index = 0; index < kCount; ++index) {
    firsts.insert(noise_for({}, index, DType::f32).values<float>()[0]);
    line.insert(noise.values<float>()[index * std::int64_t{512} * 512 % noise.size()]);
  }
  EXPECT_EQ(firsts.size(), kCount);
  EXPECT_EQ(line.size(), kCount);
}

TEST(GpuAudit, ATaskWithNoOfferRunsOnTheCpuWithItsPool) {
  const Simulation gpu(add_pooled_convolution, 1);
  std::vector<const Offer*> choices;
  for (const Task& task : gpu.planner().tasks()) {
    choices.push_back(&task.problem == &gpu.main() ? nullptr : task.offers.data());
  }
  const Outline outline =
      gpu.planner().outline(choices, *cpu::make_backend({}, std::make_shared<WeightStore>()));
  std::vector<std::string> on_host;
  for (const Layer& layer : outline.layers) {
    if (layer.site == Site::host) {
      on_host.push_back(layer.type);
    }
  }
  EXPECT_THAT(on_host, testing::ElementsAre("Conv", "Pool"));
}

}  // namespace
}  // namespace strop::cuda
