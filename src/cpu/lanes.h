#pragma once

// How threads share a run. Each has a lane of tasks, fixed in advance, so it meets the same data on every run
// and finds it in its own cache. A task waits for other lanes to reach given points, never for a thread: a
// worker that has waited a moment does the next task of any lane that is ready. So branches overlap, a late
// or descheduled worker holds up nothing but the task it has begun, and the caller can finish a run alone.

#include <atomic>
#include <cstdint>
#include <vector>

#include "base/memory.h"
#include "plan/arena.h"

namespace strop::cpu {

struct LaneTask {
  /// So many of a lane's tasks have finished.
  struct Milestone {
    int lane = 0;
    std::int64_t tasks = 0;
  };

  int entry = 0;
  std::int64_t index = 0;  ///< among its step's tasks
  std::vector<Milestone> waits;
  /// The tasks up to here are claimed and reported as one, since nobody else needs to hear of them sooner.
  std::int64_t batch_end = 0;
};

using Lane = std::vector<LaneTask>;

class LaneBuilder {
 public:
  explicit LaneBuilder(int lanes);

  void begin_layer(const Progress& prerequisites, int first_lane);

  /// Deals out the tasks of the layer's next step, in even runs.
  void add_step(int entry, std::int64_t tasks);

  std::vector<Lane> build() &&;

 private:
  using Counts = std::vector<std::int64_t>;

  Counts lane_lengths() const;

  std::vector<Lane> lanes_;
  std::vector<Counts> lengths_before_layer_;
  /// By lane: the furthest milestones that its tasks so far have waited for.
  std::vector<Counts> awaited_;
  Counts next_waits_;
  int first_lane_ = 0;
};

/// How far the lanes have got, in the runs of one execution.
class LaneProgress {
 public:
  class Worker {
   public:
    virtual ~Worker() = default;
    virtual void run_task(int entry, std::int64_t task) noexcept = 0;
  };

  explicit LaneProgress(const std::vector<Lane>& lanes);

  /// Frees the lanes of workers that no longer exist, as after a fork. None may be at work.
  void forget_helpers();

  /// The caller publishes all that it has prepared, and then leads.
  void begin_run();

  /// Works from the first lane, and returns when every task has finished.
  void lead(Worker& worker);

  /// Works from a lane, in whichever run is current, and returns when no task is left to claim.
  void assist(int lane, Worker& worker);

 private:
  /// The counts go on from run to run, so nothing is reset, and a worker left over from an earlier run finds
  /// only finished work.
  struct Counters {
    alignas(kCacheLine) std::atomic<std::int64_t> claimed = 0;
    std::atomic<std::int64_t> finished = 0;
    alignas(kCacheLine) std::atomic<bool> attended = false;
  };

  enum class Attempt : std::uint8_t { ran, blocked, exhausted };

  Attempt attempt(int lane, std::int64_t earlier_runs, Worker& worker);
  void work(int own_lane, std::int64_t earlier_runs, Worker& worker);
  bool has_reached(const LaneTask::Milestone& milestone, std::int64_t earlier_runs) const;

  const std::vector<Lane>& lanes_;
  std::vector<Counters> counters_;
  alignas(kCacheLine) std::atomic<std::int64_t> runs_ = 0;
};

}  // namespace strop::cpu
