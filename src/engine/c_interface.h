#pragma once

// What the files behind strop/strop.h share.

#include <functional>

#include "base/error.h"
#include "strop/engine.h"
#include "strop/strop.h"

struct strop_options {
  strop::Options options;
  std::function<bool()> is_cancelled;
};

namespace strop::c {

/// The status of the exception that is being handled, whose message it keeps for strop_last_error.
strop_status status_of_exception() noexcept;

/// Lets no exception out of a C function.
template <class Body>
strop_status attempt(const Body& body) noexcept {
  try {
    body();
    return STROP_OK;
  } catch (...) {
    return status_of_exception();
  }
}

template <class T>
T* not_null(T* argument) {
  require(argument != nullptr, "an argument is null");
  return argument;
}

template <class T>
std::span<T> array_of(T* first, std::size_t count) {
  return {count == 0 ? first : not_null(first), count};
}

/// Empty for a null callback.
std::function<bool()> cancel_function(strop_cancel_callback is_cancelled, void* user);

}  // namespace strop::c
