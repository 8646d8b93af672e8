#pragma once

#include "strop/cancel.h"

namespace strop {

/// Makes a fork in another thread wait until this is destroyed. It goes before any lock of an engine that
/// threads share, which a child process would otherwise inherit for ever. Barriers may nest.
class ForkBarrier {
 public:
  ForkBarrier();
  ForkBarrier(const ForkBarrier&) = delete;
  ForkBarrier& operator=(const ForkBarrier&) = delete;
  ~ForkBarrier();

 private:
  /// Asking whether to cancel may need a lock that the forking thread holds, such as Python's.
  CancelScope shield_ = CancelScope(nullptr);
};

}  // namespace strop
