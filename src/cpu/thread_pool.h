#pragma once

#include <memory>
#include <vector>

namespace strop::cpu {

/// Lets a core that is waiting in a loop give way: to its sibling at first, and later to other threads.
class Backoff {
 public:
  void wait();

 private:
  int waits_ = 0;
};

/// The process's worker threads. They are started when first wanted, spin briefly for more work, and then
/// sleep. Nothing ever has to wait for one to arrive: help is offered, not promised.
class ThreadPool {
 public:
  /// Work that can use one more thread.
  class Seat {
   public:
    virtual ~Seat() = default;
    virtual void work() noexcept = 0;
  };

  struct Worker;

  /// The pool; after a fork, a new one.
  static ThreadPool& instance();

  /// Sends a worker that no other run holds to the seat. Null if there is none.
  Worker* invite(Seat& seat);

  /// Frees the worker for other runs. It may still be in the seat, or on its way there.
  static void dismiss(Worker& worker);

  /// Returns once no worker is in the seat or will come to it, after which it may be destroyed.
  void vacate(Seat& seat);

 private:
  ThreadPool();

  std::vector<std::unique_ptr<Worker>> workers_;
};

}  // namespace strop::cpu
