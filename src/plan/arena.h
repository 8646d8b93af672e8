#pragma once

#include <cstddef>
#include <vector>

#include "plan/placement.h"

namespace strop {

/// The buffers that one step of a plan touches.
struct BufferUse {
  std::vector<int> reads;
  std::vector<int> writes;
};

/// One block of memory, in which temporary buffers that are never live together share space.
struct Arena {
  std::size_t bytes = 0;
  /// By buffer, each a multiple of a cache line. Only those of temporaries mean anything.
  std::vector<std::size_t> offsets;
  /// By step: it may start once this many of the first steps have finished. That covers both the results
  /// that it reads and the space that it takes over.
  std::vector<int> prerequisites;
};

Arena plan_arena(const std::vector<Buffer>& buffers, const std::vector<BufferUse>& steps);

}  // namespace strop
