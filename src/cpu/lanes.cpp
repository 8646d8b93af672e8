#include "cpu/lanes.h"

#include <algorithm>
#include <set>

#include "cpu/step.h"
#include "cpu/thread_pool.h"

namespace strop::cpu {
namespace {

/// A few microseconds: long enough for a lane's own worker to hear that its next task is ready.
constexpr int kPatience = 150;

}  // namespace

LaneBuilder::LaneBuilder(int lanes) : lanes_(lanes), awaited_(lanes, Counts(lanes)), next_waits_(lanes) {}

LaneBuilder::Counts LaneBuilder::lane_lengths() const {
  Counts lengths;
  std::ranges::transform(lanes_, std::back_inserter(lengths), std::ranges::ssize);
  return lengths;
}

void LaneBuilder::begin_layer(const Progress& prerequisites, int first_lane) {
  lengths_before_layer_.push_back(lane_lengths());
  first_lane_ = first_lane;
  for (std::size_t lane = 0; lane < lanes_.size(); ++lane) {
    next_waits_[lane] = lengths_before_layer_[prerequisites[lane]][lane];
  }
}

void LaneBuilder::add_step(int entry, std::int64_t tasks) {
  const int sharers = static_cast<int>(std::min(tasks, std::ssize(lanes_) - first_lane_));
  Counts after_step = next_waits_;
  for (int lane = first_lane_; lane < first_lane_ + sharers; ++lane) {
    // The tasks of a share may run at once, but only after all earlier ones of their lane.
    std::vector<LaneTask::Milestone> waits = {{lane, std::ssize(lanes_[lane])}};
    for (int other = 0; other < std::ssize(lanes_); ++other) {
      if (other != lane && next_waits_[other] > awaited_[lane][other]) {
        waits.push_back({other, next_waits_[other]});
        awaited_[lane][other] = next_waits_[other];
      }
    }
    const Range share = Range{0, tasks}.piece(lane - first_lane_, sharers);
    for (std::int64_t index = share.begin; index < share.end; ++index) {
      lanes_[lane].push_back({entry, index, waits});
    }
    after_step[lane] = std::ssize(lanes_[lane]);
  }
  next_waits_ = after_step;
}

std::vector<Lane> LaneBuilder::build() && {
  std::vector<std::set<std::int64_t>> watched(lanes_.size());
  for (const Lane& lane : lanes_) {
    for (const LaneTask& task : lane) {
      for (const LaneTask::Milestone& wait : std::span(task.waits).subspan(1)) {
        watched[wait.lane].insert(wait.tasks);
      }
    }
  }
  for (std::size_t index = 0; index < lanes_.size(); ++index) {
    Lane& lane = lanes_[index];
    const auto is_alone = [&](std::int64_t at) {
      return lane[at].waits[0].tasks == at &&
             (at + 1 == std::ssize(lane) || lane[at + 1].entry != lane[at].entry);
    };
    for (std::int64_t at = std::ssize(lane) - 1; at >= 0; --at) {
      const std::int64_t next = at + 1;
      const bool joins_next = next < std::ssize(lane) && is_alone(at) && is_alone(next) &&
                              lane[next].waits.size() == 1 && !watched[index].contains(next);
      lane[at].batch_end = joins_next ? lane[next].batch_end : next;
    }
  }
  return std::move(lanes_);
}

LaneProgress::LaneProgress(const std::vector<Lane>& lanes) : lanes_(lanes), counters_(lanes.size()) {
  forget_helpers();
}

void LaneProgress::forget_helpers() {
  for (Counters& counters : counters_) {
    counters.attended = &counters == &counters_.front();
  }
}

void LaneProgress::begin_run() {
  runs_.fetch_add(1, std::memory_order_release);
}

void LaneProgress::lead(Worker& worker) {
  const std::int64_t earlier_runs = runs_.load(std::memory_order_relaxed) - 1;
  work(0, earlier_runs, worker);
  for (int lane = 0; lane < std::ssize(lanes_); ++lane) {
    for (Backoff backoff; !has_reached({lane, std::ssize(lanes_[lane])}, earlier_runs);) {
      backoff.wait();
    }
  }
}

void LaneProgress::assist(int lane, Worker& worker) {
  // A worker invited to an earlier run may not have left yet.
  std::atomic<bool>& attended = counters_[lane].attended;
  for (Backoff backoff; attended.exchange(true, std::memory_order_acquire);) {
    backoff.wait();
  }
  work(lane, runs_.load(std::memory_order_acquire) - 1, worker);
  attended.store(false, std::memory_order_release);
}

bool LaneProgress::has_reached(const LaneTask::Milestone& milestone, std::int64_t earlier_runs) const {
  const std::int64_t start = earlier_runs * std::ssize(lanes_[milestone.lane]);
  return counters_[milestone.lane].finished.load(std::memory_order_acquire) >= start + milestone.tasks;
}

LaneProgress::Attempt LaneProgress::attempt(int lane, std::int64_t earlier_runs, Worker& worker) {
  const Lane& tasks = lanes_[lane];
  Counters& counters = counters_[lane];
  const std::int64_t start = earlier_runs * std::ssize(tasks);
  std::int64_t claimed = counters.claimed.load(std::memory_order_relaxed);
  const std::int64_t first = claimed - start;
  if (first >= std::ssize(tasks)) {
    return Attempt::exhausted;
  }
  const std::int64_t end = tasks[first].batch_end;
  const auto is_reached = [&](const LaneTask::Milestone& milestone) {
    return has_reached(milestone, earlier_runs);
  };
  if (!std::ranges::all_of(tasks[first].waits, is_reached) ||
      !counters.claimed.compare_exchange_strong(claimed, start + end, std::memory_order_relaxed)) {
    return Attempt::blocked;
  }
  for (std::int64_t at = first; at < end; ++at) {
    worker.run_task(tasks[at].entry, tasks[at].index);
  }
  counters.finished.fetch_add(end - first, std::memory_order_release);
  return Attempt::ran;
}

void LaneProgress::work(int own_lane, std::int64_t earlier_runs, Worker& worker) {
  const int lanes = static_cast<int>(lanes_.size());
  Backoff backoff;
  for (int waits = 0;; ++waits) {
    Attempt best = attempt(own_lane, earlier_runs, worker);
    const bool impatient = waits >= kPatience || best == Attempt::exhausted;
    for (int offset = 1; offset < lanes && best != Attempt::ran; ++offset) {
      const int lane = own_lane + offset - (own_lane + offset < lanes ? 0 : lanes);
      if (impatient || !counters_[lane].attended.load(std::memory_order_relaxed)) {
        best = std::min(best, attempt(lane, earlier_runs, worker));
      }
    }
    if (best == Attempt::exhausted) {
      return;
    }
    if (best == Attempt::ran) {
      waits = 0;
      backoff = {};
    } else {
      backoff.wait();
    }
  }
}

}  // namespace strop::cpu
