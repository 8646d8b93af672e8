#pragma once

#include <fmt/core.h>

#include <string_view>
#include <utility>

#include "strop/error.h"

namespace strop {

/// Throws an Error with the formatted message.
template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(fmt::format(format, std::forward<Args>(args)...));
}

/// Fails unless `condition` holds. The arguments are evaluated either way, so keep them cheap.
template <class... Args>
void require(bool condition, fmt::format_string<Args...> format, Args&&... args) {
  if (!condition) [[unlikely]] {
    fail(format, std::forward<Args>(args)...);
  }
}

/// Throws the exception that is being handled again, as `with_context` says.
[[noreturn]] void rethrow_with_context(std::string_view context);

/// Runs `body`; an Error that rises through it gets "context: " put before its message. A container that runs
/// out of memory becomes such an Error too.
template <class Body>
decltype(auto) with_context(std::string_view context, Body&& body) {
  try {
    return std::forward<Body>(body)();
  } catch (const std::exception&) {
    rethrow_with_context(context);
  }
}

}  // namespace strop
