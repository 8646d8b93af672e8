#include "plan/workspace.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/memory.h"
#include "strop/memory.h"

namespace strop {

std::shared_ptr<std::byte> Workspace::at_least(std::size_t bytes) {
  // Memory this big is worth a huge page, which spares a run hundreds of TLB misses.
  constexpr std::size_t kHugePageThreshold = 256 << 10;
  constexpr std::size_t kHugePageBytes = 2 << 20;

  if (block_ == nullptr || bytes > size_) {
    // Earlier executions keep their blocks, and doubling bounds the sum of those. It stops short of the
    // limit.
    const std::size_t wanted = std::max(bytes, std::min(2 * size_, memory_limit() / 4));
    const std::size_t size = wanted > kHugePageThreshold ? round_up(wanted, kHugePageBytes) : wanted;
    block_ = allocate(size);
    size_ = size;
  }
  return block_;
}

}  // namespace strop
