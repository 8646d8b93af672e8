// The thread pool and the lanes, with tasks that pass plain numbers, so that TSan sees every missing order.

#include "cpu/lanes.h"

#include <gtest/gtest.h>

#include <thread>
#include <vector>

#include "cpu/thread_pool.h"

namespace strop::cpu {
namespace {

/// Layers of several tasks, each of which adds up all that the layer before has written.
class Relay {
 public:
  static constexpr int kLanes = 2;
  static constexpr int kLayers = 5;
  static constexpr int kTasks = 3;

  Relay() = default;
  Relay(const Relay&) = delete;
  Relay& operator=(const Relay&) = delete;
  ~Relay() { ThreadPool::instance().vacate(helper_); }

  std::int64_t run(std::int64_t start) {
    rows_.front().assign(kTasks, start);
    progress_.begin_run();
    ThreadPool::Worker* const worker = ThreadPool::instance().invite(helper_);
    progress_.lead(helper_);
    if (worker != nullptr) {
      ThreadPool::dismiss(*worker);
    }
    return rows_.back().back();
  }

 private:
  struct Helper final : ThreadPool::Seat, LaneProgress::Worker {
    explicit Helper(Relay& relay) : relay(relay) {}

    void work() noexcept override { relay.progress_.assist(1, *this); }

    void run_task(int layer, std::int64_t task) noexcept override {
      std::int64_t sum = 0;
      for (const std::int64_t number : relay.rows_[layer]) {
        sum += number;
      }
      relay.rows_[layer + 1][task] = sum;
    }

    Relay& relay;
  };

  static std::vector<Lane> make_lanes() {
    LaneBuilder builder(kLanes);
    for (int layer = 0; layer < kLayers; ++layer) {
      builder.begin_layer(Progress(kLanes, layer), 0);
      builder.add_step(layer, kTasks);
    }
    return std::move(builder).build();
  }

  std::vector<std::vector<std::int64_t>> rows_ = {kLayers + 1, std::vector<std::int64_t>(kTasks)};
  std::vector<Lane> lanes_ = make_lanes();
  LaneProgress progress_ = LaneProgress(lanes_);
  Helper helper_ = Helper(*this);
};

TEST(Lanes, KeepTasksInOrderWhileThreadsCompeteForWorkers) {
  constexpr std::int64_t kGrowth = 243;  // kTasks to the power of kLayers
  const auto run_relays = [] {
    for (int relays = 0; relays < 20; ++relays) {
      Relay relay;
      for (std::int64_t start = 0; start < 50; ++start) {
        ASSERT_EQ(relay.run(start), start * kGrowth);
      }
    }
  };
  const std::jthread rival(run_relays);
  run_relays();
}

}  // namespace
}  // namespace strop::cpu
