#include "cpu/executor.h"

#include <algorithm>
#include <atomic>
#include <deque>
#include <exception>

#include "base/error.h"
#include "base/memory.h"
#include "base/stopwatch.h"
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

constexpr LayerTime kNotRun = {std::numeric_limits<double>::infinity(), 0};

void widen(LayerTime& time, const LayerTime& part) {
  time = {std::min(time.begin, part.begin), std::max(time.end, part.end)};
}

class Executor final : public Execution {
 public:
  Executor(const Schedule& schedule, Workspace& workspace)
      : schedule_(schedule),
        memory_(workspace.at_least(schedule.arena.bytes + schedule.workers * schedule.scratch_bytes)),
        progress_(schedule.lanes) {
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
    if (!times.empty()) [[unlikely]] {
      run_timed(times);
    } else if (seats_.size() > 1 && policy_.times_next_run()) {
      const Stopwatch stopwatch;
      run_entries();
      policy_.record(stopwatch.seconds());
    } else {
      run_entries();
    }
    if (failed_entry_.load(std::memory_order_relaxed) >= 0) [[unlikely]] {
      const Layer& layer = schedule_.layers[schedule_.entries[failed_entry_.exchange(-1)].layer];
      with_context(fmt::format("node '{}'", layer.name), [&] { std::rethrow_exception(failure_); });
    }
  }

 private:
  /// A worker's place in the run. The caller has the first.
  struct alignas(kCacheLine) Seat final : ThreadPool::Seat, LaneProgress::Worker {
    Seat(Executor& executor, int index, std::vector<std::uintptr_t> buffer_addresses)
        : executor(executor),
          index(index),
          addresses(std::move(buffer_addresses)),
          times(executor.schedule_.layers.size()) {
      const Schedule& schedule = executor.schedule_;
      frame = {addresses.data(),
               executor.memory_.get() + schedule.arena.bytes + index * schedule.scratch_bytes};
    }

    void work() noexcept override {
      const FlushDenormals flush;
      executor.progress_.assist(index, *this);
    }

    /// After a failure the remaining tasks are only counted, so that every worker still reaches the end.
    void run_task(int entry, std::int64_t task) noexcept override {
      if (executor.failed_entry_.load(std::memory_order_relaxed) >= 0) [[unlikely]] {
        return;
      }
      const Schedule::Entry& work = executor.schedule_.entries[entry];
      try {
        if (executor.timing_) [[unlikely]] {
          const double begin = executor.timing_->seconds();
          work.step.run(task, frame);
          widen(times[work.layer], {begin, executor.timing_->seconds()});
        } else {
          work.step.run(task, frame);
        }
      } catch (...) {
        if (int none = -1; executor.failed_entry_.compare_exchange_strong(none, entry)) {
          executor.failure_ = std::current_exception();
        }
      }
    }

    Executor& executor;
    int index;
    std::vector<std::uintptr_t> addresses;
    std::vector<LayerTime> times;
    Frame frame;
  };

  void run_entries() {
    if (seats_.size() > 1 && policy_.wants_help()) {
      run_together();
      return;
    }
    Seat& seat = seats_.front();
    for (int entry = 0; entry < std::ssize(schedule_.entries); ++entry) {
      for (std::int64_t task = 0; task < schedule_.entries[entry].step.tasks; ++task) {
        seat.run_task(entry, task);
      }
    }
  }

  void run_together() {
    ThreadPool& pool = ThreadPool::instance();
    if (pool_ != &pool) [[unlikely]] {
      // A fork may have caught a worker of the old pool before it left its lane.
      progress_.forget_helpers();
      pool_ = &pool;
    }
    progress_.begin_run();
    for (std::size_t index = 1; index < seats_.size(); ++index) {
      invited_[index] = pool.invite(seats_[index]);
    }
    progress_.lead(seats_.front());
    for (ThreadPool::Worker* worker : invited_) {
      if (worker != nullptr) {
        ThreadPool::dismiss(*worker);
      }
    }
  }

  void run_timed(std::span<LayerTime> times) {
    for (Seat& seat : seats_) {
      std::ranges::fill(seat.times, kNotRun);
    }
    timing_.emplace();
    run_entries();
    timing_.reset();
    for (std::size_t layer = 0; layer < times.size(); ++layer) {
      times[layer] = kNotRun;
      for (const Seat& seat : seats_) {
        widen(times[layer], seat.times[layer]);
      }
      times[layer].begin = std::min(times[layer].begin, times[layer].end);
    }
  }

  const Schedule& schedule_;
  std::shared_ptr<std::byte> memory_;
  LaneProgress progress_;
  std::deque<Seat> seats_;
  const ThreadPool* pool_ = nullptr;  ///< that last helped
  std::vector<ThreadPool::Worker*> invited_ = std::vector<ThreadPool::Worker*>(schedule_.workers);
  std::optional<Stopwatch> timing_;
  std::atomic<int> failed_entry_ = -1;
  std::exception_ptr failure_;
  alignas(kCacheLine) HelpPolicy policy_;  ///< apart from what workers read
};

}  // namespace

std::unique_ptr<Execution> make_execution(const Schedule& schedule, Workspace& workspace) {
  return std::make_unique<Executor>(schedule, workspace);
}

}  // namespace strop::cpu
