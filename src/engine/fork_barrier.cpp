#include "engine/fork_barrier.h"

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <mutex>
#include <thread>

namespace strop {
namespace {

/// Held throughout a fork, so that no new barrier can keep it waiting.
std::mutex fork_gate;
std::atomic<int> threads_with_barriers = 0;
thread_local int own_barriers = 0;

void close_fork_gate() {
  fork_gate.lock();
  while (threads_with_barriers > (own_barriers > 0 ? 1 : 0)) {
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
}

void open_fork_gate() {
  fork_gate.unlock();
}

[[maybe_unused]] const int kForkHandlers = pthread_atfork(close_fork_gate, open_fork_gate, open_fork_gate);

}  // namespace

ForkBarrier::ForkBarrier() {
  if (own_barriers++ == 0) {
    const std::lock_guard lock(fork_gate);
    ++threads_with_barriers;
  }
}

ForkBarrier::~ForkBarrier() {
  if (--own_barriers == 0) {
    --threads_with_barriers;
  }
}

}  // namespace strop
