// The audit, on a GPU that the reference stands in for.

#include "cuda/audit.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>

#include "base/convert.h"
#include "cpu/backend.h"
#include "cuda/offer_check.h"
#include "cuda/planner.h"
#include "reference/evaluate.h"
#include "reference/layout.h"

namespace strop::cuda {
namespace {

/// A convolution that a pool joins, between random layouts and epilogues, with all memories on the host.
class Simulation {
 public:
  Simulation(unsigned seed, Precision precision) : test_(seed), policy_({.general = {precision}}) {
    Value* const image =
        test_.with_epilogue(op::Conv{{{3, 1, 1, 1, 1}, {3, 1, 1, 1, 1}}, 1},
                            {test_.signal({1, 16, 16, 24}), test_.constant(test_.noise({3, 3, 24, 32}))});
    test_.deliver(test_.with_epilogue(op::Pool{op::Pooling::maximum, {{2, 2}, {2, 2}}}, {image}));
    test_.graph.remove_unused();
    planner_.emplace(test_.graph, chip_, policy_);
    for (const Memory& memory : planner_->memories()) {
      const Shape shape = {elements_in(static_cast<std::int64_t>(memory.bytes), memory.dtype)};
      const bool is_constant = memory.kind == Memory::Kind::constant;
      memories_.push_back(is_constant ? memory.constant : convert(test_.noise(shape), memory.dtype));
    }
  }

  const Planner& planner() const { return *planner_; }

  const Problem& joined() const {
    const auto has_pool = [](const Task& task) { return task.problem.pool != nullptr; };
    return std::ranges::find_if(planner_->tasks(), has_pool)->problem;
  }

  Tensor right_result(const Problem& problem) const {
    std::vector<Tensor> inputs;
    read(problem.inputs, inputs);
    read(problem.epilogue.operands, inputs);
    std::vector<Tensor> results = reference::evaluate_fused(problem.node->op, problem.node->epilogue, inputs);
    if (problem.pool == nullptr) {
      return results.front();
    }
    read(problem.pool_epilogue.operands, results);
    return reference::evaluate_fused(problem.pool->op, problem.pool->epilogue, results).front();
  }

  /// Stores the result as a kernel would, and audits it.
  bool is_faulty(const Problem& problem, const Tensor& result) const {
    const Operand& output = problem.outputs[0];
    const std::size_t width = size_of(output.dtype);
    copy_strided(output.shape(), width, convert(result, output.dtype).data(), dense_strides(output.shape()),
                 memories_[output.layout.buffer].data() + output.layout.offset * width,
                 output.layout.strides);
    return Auditor(cpu::device(), 1).finds_fault(problem, [&](int memory) { return memories_[memory]; });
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

constexpr std::array kAuditedPrecisions = {Precision::fp32, Precision::fp16, Precision::bf16};

TEST(GpuAudit, PassesRightResults) {
  for (unsigned seed = 0; seed < 24; ++seed) {
    const Simulation gpu(seed, kAuditedPrecisions[seed % kAuditedPrecisions.size()]);
    for (const Task& task : gpu.planner().tasks()) {
      EXPECT_FALSE(gpu.is_faulty(task.problem, gpu.right_result(task.problem))) << "seed " << seed;
    }
  }
}

TEST(GpuAudit, FindsAWrongTileButNotOneStrayElement) {
  for (unsigned seed = 0; seed < 12; ++seed) {
    const Simulation gpu(seed, kAuditedPrecisions[seed % kAuditedPrecisions.size()]);
    const Tensor result = gpu.right_result(gpu.joined());
    const std::span<float> elements = result.values<float>();
    elements.front() += 1e4F;
    EXPECT_FALSE(gpu.is_faulty(gpu.joined(), result)) << "seed " << seed;
    std::ranges::fill(elements.last(elements.size() / 16), seed % 2 == 0 ? NAN : 1e4F);
    EXPECT_TRUE(gpu.is_faulty(gpu.joined(), result)) << "seed " << seed;
  }
}

TEST(GpuAudit, ATaskWithNoOfferRunsOnTheCpuWithItsPool) {
  const Simulation gpu(1, Precision::fp32);
  std::vector<const Offer*> choices;
  for (const Task& task : gpu.planner().tasks()) {
    choices.push_back(&task.problem == &gpu.joined() ? nullptr : task.offers.data());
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
