#pragma once

#include <vector>

#include "cuda/outline.h"

namespace strop::cuda {

/// The alignment of every memory.
inline constexpr std::size_t kMemoryAlignment = 256;

/// When an outline's steps may run, and where its temporaries lie.
struct Schedule {
  /// By step: the steps that it waits for directly. Independent branches do not wait for each other.
  std::vector<std::vector<int>> after;
  /// By memory. Only those of temporaries mean anything.
  std::vector<std::size_t> offsets;
  std::size_t arena_bytes = 0;
};

/// At most `lanes` steps can run at once.
Schedule schedule_of(const Outline& outline, int lanes);

}  // namespace strop::cuda
