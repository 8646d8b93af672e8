#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>

#include "cuda/offer_check.h"
#include "cuda/schedule.h"

namespace strop::cuda {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(Gpu, SaysWhenItIsOutOfMemory) {
  if (test_gpu() == nullptr) {
    GTEST_SKIP() << "there is no GPU";
  }
  const Gpu::Scope scope(*test_gpu());
  EXPECT_THAT([] { test_gpu()->allocate(std::size_t{1} << 42); },
              ThrowsMessage<Error>(HasSubstr("is out of memory")));
  EXPECT_NE(test_gpu()->allocate(1024), nullptr);
}

/// Each step writes a memory of its own, and reads some of the last few.
Outline random_outline(GpuCase& test, int count) {
  Outline outline;
  for (int step = 0; step < count; ++step) {
    outline.memories.push_back({.bytes = static_cast<std::size_t>(test.between(1, 3000))});
    outline.steps.push_back({.use = {.writes = {step}}});
    for (std::int64_t reads = step > 0 ? test.between(0, 2) : 0; reads > 0; --reads) {
      outline.steps.back().use.reads.push_back(
          static_cast<int>(test.between(std::max(0, step - 8), step - 1)));
    }
  }
  return outline;
}

TEST(GpuSchedule, OrdersEveryTwoStepsThatMeetInMemory) {
  constexpr int kSteps = 60;
  for (unsigned seed = 0; seed < 40; ++seed) {
    GpuCase test(seed);
    const Outline outline = random_outline(test, kSteps);
    const Schedule schedule = schedule_of(outline, static_cast<int>(test.one_of({1, 2, 8})));
    const auto overlap = [&](int a, int b) {
      return schedule.offsets[a] < schedule.offsets[b] + outline.memories[b].bytes &&
             schedule.offsets[b] < schedule.offsets[a] + outline.memories[a].bytes;
    };
    std::vector<std::uint64_t> ancestors(kSteps);
    for (int step = 0; step < kSteps; ++step) {
      for (const int earlier : schedule.after[step]) {
        ancestors[step] |= ancestors[earlier] | std::uint64_t{1} << earlier;
      }
      for (int earlier = 0; earlier < step; ++earlier) {
        const bool reads_its_result = std::ranges::count(outline.steps[step].use.reads, earlier) > 0;
        const auto is_overwritten = [&](int memory) { return overlap(memory, step); };
        const bool meet = reads_its_result || is_overwritten(earlier) ||
                          std::ranges::any_of(outline.steps[earlier].use.reads, is_overwritten);
        EXPECT_TRUE(!meet || (ancestors[step] >> earlier & 1) != 0)
            << "seed " << seed << ": " << earlier << ", " << step;
      }
    }
  }
}

TEST(GpuSchedule, LetsBranchesRunSideBySide) {
  Outline outline = {.memories = std::vector<Memory>(4, {.bytes = 100})};
  for (const BufferUse& use : std::vector<BufferUse>{{{}, {0}}, {{0}, {1}}, {{0}, {2}}, {{1, 2}, {3}}}) {
    outline.steps.push_back({.use = use});
  }
  EXPECT_EQ(schedule_of(outline, 8).after, (std::vector<std::vector<int>>{{}, {0}, {0}, {2, 1}}));
}

}  // namespace
}  // namespace strop::cuda
