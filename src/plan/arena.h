#pragma once

#include <cstddef>
#include <vector>

#include "plan/placement.h"

namespace strop {

/// The buffers that one layer of a plan touches, and where it runs. A lane is a sequence of work, done in
/// order: that of a thread, or of a stream.
struct BufferUse {
  std::vector<int> reads;
  std::vector<int> writes;
  int first_lane = 0;
  int lane_count = 1;
};

/// A point in a run: each lane has done its part of so many of the first layers.
using Progress = std::vector<int>;

/// One block of memory, in which temporary buffers that are never live together share space.
struct Arena {
  std::size_t bytes = 0;
  /// By buffer, each a multiple of a cache line. Only those of temporaries mean anything.
  std::vector<std::size_t> offsets;
  /// By layer: when it may start. That covers both the results that it reads and the space that it takes
  /// over.
  std::vector<Progress> prerequisites;
};

Arena plan_arena(const std::vector<Buffer>& buffers, const std::vector<BufferUse>& layers, int lanes);

}  // namespace strop
