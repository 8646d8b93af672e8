#pragma once

#include <cstddef>
#include <memory>

namespace strop {

/// The memory that executions compute in. They keep nothing there between runs, so all that never run at
/// once may share it, and a new shape or another stage finds it mapped and warm.
class Workspace {
 public:
  /// A block of at least this size: the last one given, if that is large enough.
  std::shared_ptr<std::byte> at_least(std::size_t bytes);

 private:
  std::shared_ptr<std::byte> block_;
  std::size_t size_ = 0;
};

}  // namespace strop
