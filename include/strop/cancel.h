#pragma once

#include <exception>
#include <functional>

#include "strop/export.h"

namespace strop {

/// What a load or a run throws when it is cancelled. It is no failure, so it is not an Error.
class STROP_API Cancelled : public std::exception {
 public:
  const char* what() const noexcept override;
};

/// While this lives, loads and runs on the thread that made it ask `is_cancelled`, often and from that
/// thread, whether to go on. A load asks at each layer, and a run at each branch and each trip of a loop.
///
/// Where scopes nest, only the innermost is asked; one with an empty function shields its work.
class STROP_API CancelScope {
 public:
  explicit CancelScope(std::function<bool()> is_cancelled);
  CancelScope(const CancelScope&) = delete;
  CancelScope& operator=(const CancelScope&) = delete;
  ~CancelScope();

  /// Throws Cancelled if this thread's scope says so, or has ever said so.
  static void check();

 private:
  std::function<bool()> is_cancelled_;
  bool was_cancelled_ = false;
  CancelScope* outer_;
};

}  // namespace strop
