#include "interrupts.h"

#include <unistd.h>

#include <utility>

namespace strop::python {

bool InterruptibleWork::is_interrupted() {
  // The GIL may take milliseconds to get, so short work never asks for it.
  constexpr std::chrono::milliseconds kInterval(100);
  const auto now = std::chrono::steady_clock::now();
  if (now < next_look_) {
    return false;
  }
  const bool is_first = std::exchange(next_look_, now + kInterval).time_since_epoch().count() == 0;
  // Handlers run only in the main thread.
  if (is_first || gettid() != getpid()) {
    return false;
  }
  const nanobind::gil_scoped_acquire acquire;
  return PyErr_CheckSignals() < 0;
}

}  // namespace strop::python
