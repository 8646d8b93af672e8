#include "cpu/thread_pool.h"

#include <pthread.h>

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
  bool started = false;  ///< guarded by `held`

  Seat* await_invitation() const {
    const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
    for (Backoff backoff;; backoff.wait()) {
      if (Seat* seat = invitation.load()) {
        return seat;
      }
      if (std::chrono::steady_clock::now() > deadline) {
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
