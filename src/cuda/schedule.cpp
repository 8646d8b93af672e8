#include "cuda/schedule.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace strop::cuda {
namespace {

void raise_to(Progress& progress, const Progress& other) {
  std::ranges::transform(progress, other, progress.begin(), [](int a, int b) { return std::max(a, b); });
}

/// Gives each step a lane whose last step it has to wait for anyway, or else the lane idle for longest.
std::vector<BufferUse> assign_lanes(const Outline& outline, int lanes) {
  std::vector<Progress> written_after(outline.memories.size(), Progress(lanes));
  std::vector<Progress> lane_ends(lanes, Progress(lanes));
  std::vector<BufferUse> uses;
  for (const Step& step : outline.steps) {
    Progress needed(lanes);
    for (const int memory : step.use.reads) {
      raise_to(needed, written_after[memory]);
    }
    const auto preference = [&](int lane) {
      const int last = lane_ends[lane][lane];
      return last > 0 && needed[lane] == last ? last : -last;
    };
    int lane = 0;
    for (int other = 1; other < lanes; ++other) {
      lane = preference(other) > preference(lane) ? other : lane;
    }
    uses.push_back({step.use.reads, step.use.writes, lane});
    raise_to(lane_ends[lane], needed);
    lane_ends[lane][lane] = static_cast<int>(uses.size());
    for (const int memory : step.use.writes) {
      raise_to(written_after[memory], lane_ends[lane]);
    }
  }
  return uses;
}

}  // namespace

Schedule schedule_of(const Outline& outline, int lanes) {
  std::vector<Buffer> buffers;
  buffers.reserve(outline.memories.size());
  for (const Memory& memory : outline.memories) {
    const Buffer::Kind kind =
        memory.kind == Memory::Kind::temporary ? Buffer::Kind::temporary : Buffer::Kind::output;
    buffers.push_back(
        {kind, static_cast<std::size_t>(round_up(std::max<std::size_t>(memory.bytes, 1), kMemoryAlignment))});
  }
  const std::vector<BufferUse> uses = assign_lanes(outline, lanes);
  Arena arena = plan_arena(buffers, uses, lanes);

  Schedule schedule = {.offsets = std::move(arena.offsets), .arena_bytes = arena.bytes};
  std::vector<Progress> ends;  // by step: all that is done once it is
  Progress lane_ends(lanes);
  for (std::size_t step = 0; step < uses.size(); ++step) {
    const int lane = uses[step].first_lane;
    Progress needed = arena.prerequisites[step];
    needed[lane] = lane_ends[lane];
    std::ranges::sort(needed, std::greater());
    // A later step often implies an earlier one, which then needs no edge.
    Progress reached(lanes);
    std::vector<int>& after = schedule.after.emplace_back();
    for (const int count : needed) {
      if (count > 0 && reached[uses[count - 1].first_lane] < count) {
        after.push_back(count - 1);
        raise_to(reached, ends[count - 1]);
      }
    }
    lane_ends[lane] = reached[lane] = static_cast<int>(step) + 1;
    ends.push_back(std::move(reached));
  }
  return schedule;
}

}  // namespace strop::cuda
