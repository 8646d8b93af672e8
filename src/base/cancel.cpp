#include "strop/cancel.h"

#include <utility>

namespace strop {
namespace {

thread_local CancelScope* innermost_scope = nullptr;

}  // namespace

const char* Cancelled::what() const noexcept {
  return "cancelled";
}

CancelScope::CancelScope(std::function<bool()> is_cancelled)
    : is_cancelled_(std::move(is_cancelled)), outer_(std::exchange(innermost_scope, this)) {}

CancelScope::~CancelScope() {
  innermost_scope = outer_;
}

void CancelScope::check() {
  CancelScope* const scope = innermost_scope;
  if (scope != nullptr && scope->is_cancelled_ && (scope->was_cancelled_ || scope->is_cancelled_())) {
    scope->was_cancelled_ = true;
    throw Cancelled();
  }
}

}  // namespace strop
