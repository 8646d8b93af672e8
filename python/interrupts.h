#pragma once

#include <nanobind/nanobind.h>

#include <chrono>

#include "strop/cancel.h"

namespace strop::python {

/// Releases the GIL, and lets Python's signal handlers run now and then. If one raises, as Ctrl-C's does, the
/// work throws Cancelled, and leaves the handler's exception set.
class InterruptibleWork {
 public:
  InterruptibleWork() : scope_([this] { return is_interrupted(); }) {}

 private:
  bool is_interrupted();

  nanobind::gil_scoped_release release_;
  CancelScope scope_;
  std::chrono::steady_clock::time_point next_look_;
};

}  // namespace strop::python
