#include "cpu/thread_pool.h"

#include <pthread.h>
#include <sched.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <system_error>
#include <thread>

#include "base/memory.h"
#include "cpu/backend.h"

namespace strop::cpu {
namespace {

/// Long enough to bridge the gap between calls from Python; waking a thread takes about 50 microseconds.
constexpr std::chrono::microseconds kSpinTime(500);

/// About ten microseconds of spinning.
constexpr int kSpinsBeforeYielding = 400;

std::atomic<ThreadPool*> current_pool = nullptr;

/// Keeps this thread off one core for a while. Linux often starts or wakes a worker on its caller's core, and
/// then takes tens of milliseconds to part them.
class CoreAvoidance {
 public:
  explicit CoreAvoidance(int core) {
    sched_getaffinity(0, sizeof allowed_, &allowed_);
    others_ = allowed_;
    CPU_CLR(core, &others_);
    sched_setaffinity(0, sizeof others_, &others_);  // which refuses to leave no core
  }

  CoreAvoidance(const CoreAvoidance&) = delete;
  CoreAvoidance& operator=(const CoreAvoidance&) = delete;

  /// A change that someone else made meanwhile stands.
  ~CoreAvoidance() {
    cpu_set_t now;
    if (sched_getaffinity(0, sizeof now, &now) == 0 && CPU_EQUAL(&now, &others_)) {
      sched_setaffinity(0, sizeof allowed_, &allowed_);
    }
  }

 private:
  cpu_set_t allowed_ = {};
  cpu_set_t others_ = {};
};

}  // namespace

void Backoff::wait() {
  if (waits_ >= kSpinsBeforeYielding) {
    std::this_thread::yield();
    return;
  }
  ++waits_;
#if defined(__x86_64__)
  __builtin_ia32_pause();
#else
  asm volatile("yield");
#endif
}

struct alignas(kCacheLine) ThreadPool::Worker {
  std::atomic<Seat*> invitation = nullptr;
  /// Set before an invitation is taken, so that `vacate` always sees one of the two.
  std::atomic<Seat*> occupied = nullptr;
  std::atomic<bool> held = false;
  std::atomic<int> callers_core = -1;
  bool started = false;  ///< guarded by `held`

  Seat* await_invitation() const {
    const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
    for (Backoff backoff;; backoff.wait()) {
      if (Seat* seat = invitation.load()) {
        return seat;
      }
      if (std::chrono::steady_clock::now() > deadline) {
        const CoreAvoidance wake_elsewhere(callers_core.load(std::memory_order_relaxed));
        invitation.wait(nullptr);
      }
    }
  }

  [[noreturn]] void serve() {
    // Signals are the host program's business.
    sigset_t signals;
    sigfillset(&signals);
    pthread_sigmask(SIG_BLOCK, &signals, nullptr);
    pthread_setname_np(pthread_self(), "strop-worker");
    while (true) {
      Seat* seat = await_invitation();
      if (const int core = sched_getcpu(); core == callers_core.load(std::memory_order_relaxed)) {
        const CoreAvoidance step_aside(core);
      }
      occupied.store(seat);
      if (invitation.compare_exchange_strong(seat, nullptr)) {
        seat->work();
      }
      occupied.store(nullptr);
    }
  }
};

ThreadPool::ThreadPool() {
  for (int i = 1; i < available_threads(); ++i) {
    workers_.push_back(std::make_unique<Worker>());
  }
}

// Pools are never destroyed: their threads may outlive every destructor, and do not exist after a fork.
ThreadPool& ThreadPool::instance() {
  [[maybe_unused]] static const int registered =
      pthread_atfork(nullptr, nullptr, [] { current_pool = nullptr; });
  ThreadPool* pool = current_pool.load();
  if (pool == nullptr) {
    std::unique_ptr<ThreadPool> fresh(new ThreadPool);
    if (current_pool.compare_exchange_strong(pool, fresh.get())) {
      pool = fresh.release();
    }
  }
  return *pool;
}

ThreadPool::Worker* ThreadPool::invite(Seat& seat) {
  for (const std::unique_ptr<Worker>& worker : workers_) {
    if (worker->held.load() || worker->held.exchange(true)) {
      continue;
    }
    if (!worker->started) {
      try {
        std::thread(&Worker::serve, worker.get()).detach();
      } catch (const std::system_error&) {
        return nullptr;  // The process may have no more threads. This worker stays held, and runs do without.
      }
      worker->started = true;
    }
    worker->callers_core.store(sched_getcpu(), std::memory_order_relaxed);
    worker->invitation.store(&seat);
    worker->invitation.notify_one();
    return worker.get();
  }
  return nullptr;
}

void ThreadPool::dismiss(Worker& worker) {
  worker.held.store(false, std::memory_order_release);
}

void ThreadPool::vacate(Seat& seat) {
  for (const std::unique_ptr<Worker>& worker : workers_) {
    Seat* expected = &seat;
    worker->invitation.compare_exchange_strong(expected, nullptr);
    for (Backoff backoff; worker->occupied.load() == &seat;) {
      backoff.wait();
    }
  }
}

}  // namespace strop::cpu
