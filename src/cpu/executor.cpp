#include "cpu/executor.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <deque>
#include <exception>

#include "base/error.h"
#include "base/memory.h"
#include "cpu/help_policy.h"
#include "cpu/thread_pool.h"

namespace strop::cpu {
namespace {

/// Has this thread treat denormals as zero, since they slow arithmetic a hundredfold, until it is destroyed.
class FlushDenormals {
 public:
  FlushDenormals() { set_mode(kFlushingMode); }
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;
  ~FlushDenormals() { set_mode(saved_); }

 private:
#if defined(__x86_64__)
  static constexpr std::uint64_t kFlushingMode = 0x9fc0;
  static std::uint64_t mode() {
    return __builtin_ia32_stmxcsr();
  }
  static void set_mode(std::uint64_t mode) {
    __builtin_ia32_ldmxcsr(mode);
  }
#else
  static constexpr std::uint64_t kFlushingMode = 1 << 24;
  static std::uint64_t mode() {
    std::uint64_t mode = 0;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  static void set_mode(std::uint64_t mode) {
    asm volatile("msr fpcr, %0" : : "r"(mode) : "memory");
  }
#endif

  std::uint64_t saved_ = mode();
};

/// Counts on from run to run, so nothing is reset, and a worker left over from an earlier run finds only
/// finished work.
struct alignas(kCacheLine) Counter {
  std::atomic<std::int64_t> count = 0;
};

class Executor final : public Execution {
 public:
  Executor(const Schedule& schedule, Workspace& workspace)
      : schedule_(schedule),
        memory_(workspace.at_least(schedule.arena.bytes + schedule.workers * schedule.scratch_bytes)),
        finished_(schedule.workers > 1 ? schedule.entries.size() : 0),
        claimed_(finished_.size() * schedule.workers) {
    std::vector<std::uintptr_t> addresses;
    for (std::size_t i = 0; i < schedule.buffers.size(); ++i) {
      const Buffer& buffer = schedule.buffers[i];
      const bool is_constant = buffer.kind == Buffer::Kind::constant;
      addresses.push_back(reinterpret_cast<std::uintptr_t>(
          is_constant ? buffer.constant.data() : memory_.get() + schedule.arena.offsets[i]));
    }
    for (int index = 0; index < schedule.workers; ++index) {
      seats_.emplace_back(*this, index, addresses);
    }
  }

  ~Executor() override {
    for (std::size_t index = 1; index < seats_.size(); ++index) {
      ThreadPool::instance().vacate(seats_[index]);
    }
  }

  void run(std::span<const std::byte* const> inputs, std::span<std::byte* const> outputs,
           std::span<LayerTime> times) override {
    const auto to_address = [](const std::byte* data) { return reinterpret_cast<std::uintptr_t>(data); };
    for (Seat& seat : seats_) {
      const auto after_inputs = std::ranges::transform(inputs, seat.addresses.begin(), to_address).out;
      std::ranges::transform(outputs, after_inputs, to_address);
    }
    const FlushDenormals flush;
    if (seats_.size() == 1 || !times.empty()) {
      run_entries(seats_.size() > 1, times);
    } else if (policy_.times_next_run()) {
      const auto start = std::chrono::steady_clock::now();
      run_entries(policy_.wants_help(), times);
      policy_.record(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    } else {
      run_entries(policy_.wants_help(), times);
    }
    if (failed_entry_.load(std::memory_order_relaxed) >= 0) [[unlikely]] {
      const Layer& layer = schedule_.layers[schedule_.entries[failed_entry_.exchange(-1)].layer];
      with_context(fmt::format("node '{}'", layer.name), [&] { std::rethrow_exception(failure_); });
    }
  }

 private:
  /// A worker's place in the run. The caller has the first.
  struct alignas(kCacheLine) Seat final : ThreadPool::Seat {
    Seat(Executor& executor, int index, std::vector<std::uintptr_t> buffer_addresses)
        : executor(executor), index(index), addresses(std::move(buffer_addresses)) {
      const Schedule& schedule = executor.schedule_;
      frame = {addresses.data(),
               executor.memory_.get() + schedule.arena.bytes + index * schedule.scratch_bytes};
    }

    void work() noexcept override {
      // A worker invited to an earlier run may not have left yet.
      for (Backoff backoff; taken.exchange(true, std::memory_order_acquire);) {
        backoff.wait();
      }
      executor.assist(*this);
      taken.store(false, std::memory_order_release);
    }

    Executor& executor;
    int index;
    std::vector<std::uintptr_t> addresses;
    Frame frame;
    ThreadPool::Worker* invited = nullptr;
    std::atomic<bool> taken = false;
  };

  /// One worker's progress through one run.
  struct Cursor {
    const Seat& seat;
    std::int64_t run = 0;  ///< counted from 1
    int known_finished = 0;
  };

  int entry_count() const { return static_cast<int>(schedule_.entries.size()); }

  template <class Visit>
  void walk(std::span<LayerTime> times, const Visit& visit) {
    if (times.empty()) [[likely]] {
      for (int entry = 0; entry < entry_count(); ++entry) {
        visit(entry);
      }
      return;
    }
    const auto start = std::chrono::steady_clock::now();
    double now = 0;
    for (int entry = 0, previous_layer = -1; entry < entry_count(); ++entry) {
      const int layer = schedule_.entries[entry].layer;
      if (std::exchange(previous_layer, layer) != layer) {
        times[layer].begin = now;
      }
      visit(entry);
      now = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
      times[layer].end = now;
    }
  }

  /// After a failure the remaining tasks are only counted, so that every worker still reaches the end.
  void run_task(int entry, std::int64_t task, const Seat& seat) noexcept {
    if (failed_entry_.load(std::memory_order_relaxed) >= 0) [[unlikely]] {
      return;
    }
    try {
      schedule_.entries[entry].step.run(task, seat.frame);
    } catch (...) {
      if (int none = -1; failed_entry_.compare_exchange_strong(none, entry)) {
        failure_ = std::current_exception();
      }
    }
  }

  void run_entries(bool with_help, std::span<LayerTime> times) {
    if (with_help) {
      run_together(times);
    } else {
      walk(times, [&](int entry) { run_alone(entry); });
    }
  }

  void run_alone(int entry) {
    for (std::int64_t task = 0; task < schedule_.entries[entry].step.tasks; ++task) {
      run_task(entry, task, seats_.front());
    }
  }

  void run_together(std::span<LayerTime> times) {
    in_lockstep_.store(!times.empty(), std::memory_order_relaxed);
    Cursor cursor = {seats_.front(), runs_.fetch_add(1, std::memory_order_release) + 1};
    ThreadPool& pool = ThreadPool::instance();
    for (std::size_t index = 1; index < seats_.size(); ++index) {
      seats_[index].invited = pool.invite(seats_[index]);
    }
    walk(times, [&](int entry) {
      if (schedule_.entries[entry].step.tasks > 1) {
        share_in(entry, cursor);
      } else {
        // Steps of one task stay with the caller, whose cache holds the results of the last.
        await(schedule_.entries[entry].prerequisites, cursor);
        run_alone(entry);
        finished_[entry].count.store(cursor.run, std::memory_order_release);
      }
      if (!times.empty()) {
        await(entry + 1, cursor);
      }
    });
    await(entry_count(), cursor);
    for (const Seat& seat : seats_) {
      if (seat.invited != nullptr) {
        ThreadPool::dismiss(*seat.invited);
      }
    }
  }

  void assist(const Seat& seat) {
    const FlushDenormals flush;
    Cursor cursor = {seat, runs_.load(std::memory_order_acquire)};
    for (int entry = 0; entry < entry_count(); ++entry) {
      if (schedule_.entries[entry].step.tasks > 1) {
        share_in(entry, cursor);
      }
    }
  }

  /// Returns once the first `count` entries have finished.
  void await(int count, Cursor& cursor) const {
    for (int& entry = cursor.known_finished; entry < count; ++entry) {
      const std::int64_t target = cursor.run * schedule_.entries[entry].step.tasks;
      for (Backoff backoff; finished_[entry].count.load(std::memory_order_acquire) < target;) {
        backoff.wait();
      }
    }
  }

  /// Runs tasks of the entry until none is left to claim. A worker starts with the same share of every step,
  /// so it mostly reads what it wrote itself.
  void share_in(int entry, Cursor& cursor) {
    const bool in_lockstep = in_lockstep_.load(std::memory_order_relaxed);
    await(in_lockstep ? entry : schedule_.entries[entry].prerequisites, cursor);
    const Range all = {0, schedule_.entries[entry].step.tasks};
    const int workers = schedule_.workers;
    for (int offset = 0; offset < workers; ++offset) {
      const int owner = (cursor.seat.index + offset) % workers;
      const Range share = all.piece(owner, workers);
      std::atomic<std::int64_t>& claimed = claimed_[entry * workers + owner].count;
      const std::int64_t limit = cursor.run * share.size();
      std::int64_t done = 0;
      for (std::int64_t next = claimed.load(std::memory_order_relaxed); next < limit;) {
        if (claimed.compare_exchange_weak(next, next + 1, std::memory_order_relaxed)) {
          run_task(entry, share.end - (limit - next), cursor.seat);
          ++done;
          ++next;
        }
      }
      if (done > 0 && finished_[entry].count.fetch_add(done, std::memory_order_release) + done ==
                          cursor.run * all.size()) {
        return;
      }
    }
  }

  const Schedule& schedule_;
  std::shared_ptr<std::byte> memory_;
  std::deque<Seat> seats_;
  std::vector<Counter> finished_;  ///< by entry
  std::vector<Counter> claimed_;   ///< by entry and then by share
  std::atomic<std::int64_t> runs_ = 0;
  std::atomic<bool> in_lockstep_ = false;
  std::atomic<int> failed_entry_ = -1;
  std::exception_ptr failure_;
  alignas(kCacheLine) HelpPolicy policy_;  ///< apart from what workers read
};

}  // namespace

std::unique_ptr<Execution> make_execution(const Schedule& schedule, Workspace& workspace) {
  return std::make_unique<Executor>(schedule, workspace);
}

}  // namespace strop::cpu
