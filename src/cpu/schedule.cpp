#include "cpu/schedule.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/memory.h"
#include "cpu/backend.h"
#include "cpu/executor.h"
#include "plan/producers.h"

namespace strop::cpu {
namespace {

class ScheduledPlan final : public Plan {
 public:
  ScheduledPlan(Schedule schedule, std::vector<Bytes> weights)
      : schedule_(std::move(schedule)), weights_(std::move(weights)) {}

  std::unique_ptr<Execution> new_execution(Workspace& workspace) const override {
    return make_execution(schedule_, workspace);
  }
  std::vector<Layer> layers() const override { return schedule_.layers; }

  std::size_t workspace_bytes() const override {
    return schedule_.arena.bytes + schedule_.workers * schedule_.scratch_bytes;
  }

 private:
  Schedule schedule_;
  std::vector<Bytes> weights_;
};

}  // namespace

std::unique_ptr<Plan> schedule(std::vector<PreparedLayer> layers, std::vector<Buffer> buffers, int threads) {
  std::vector<BufferUse> uses;
  int lanes = 1;
  for (const PreparedLayer& layer : layers) {
    BufferUse& use = uses.emplace_back(layer.use);
    for (const Step& step : layer.steps) {
      use.lane_count =
          std::max(use.lane_count, static_cast<int>(std::min<std::int64_t>(step.tasks, threads)));
    }
    lanes = std::max(lanes, use.first_lane + use.lane_count);
  }

  Schedule result;
  result.arena = plan_arena(buffers, uses, lanes);
  result.buffers = std::move(buffers);
  // More workers than cores would only take turns. The tasks, and so the results, stay the same.
  result.workers = std::min(lanes, available_threads());
  LaneBuilder lane_builder(lanes);
  std::vector<Bytes> weights;
  for (int index = 0; index < std::ssize(layers); ++index) {
    lane_builder.begin_layer(result.arena.prerequisites[index], uses[index].first_lane);
    for (Step& step : layers[index].steps) {
      lane_builder.add_step(static_cast<int>(result.entries.size()), step.tasks);
      result.scratch_bytes =
          std::max<std::size_t>(result.scratch_bytes, round_up(step.scratch_bytes, kCacheLine));
      result.entries.push_back({std::move(step), index});
    }
    result.layers.push_back(std::move(layers[index].description));
    weights.insert(weights.end(), layers[index].weights.begin(), layers[index].weights.end());
  }
  link_producers(result.layers, uses, result.buffers.size());
  if (result.workers > 1) {
    result.lanes = std::move(lane_builder).build();
  }
  return std::make_unique<ScheduledPlan>(std::move(result), std::move(weights));
}

}  // namespace strop::cpu
