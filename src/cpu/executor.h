#pragma once

#include <memory>
#include <string>
#include <vector>

#include "cpu/step.h"
#include "plan/arena.h"
#include "plan/backend.h"

namespace strop::cpu {

/// Everything that a run needs, fixed in advance.
struct Schedule {
  struct Entry {
    Step step;
    int layer = 0;
    /// How many of the first entries must have finished before this one starts.
    int prerequisites = 0;
  };

  std::vector<Entry> entries;
  std::vector<Layer> layers;
  std::vector<Buffer> buffers;
  Arena arena;
  int workers = 1;
  std::size_t scratch_bytes = 0;  ///< of each worker; a multiple of a cache line
};

/// Every worker walks the entries in order: it waits for an entry's prerequisites, runs its own share of
/// the tasks, takes what others have not yet claimed, and moves on. So workers wait for tasks and never for
/// threads, independent steps overlap, and the caller can finish a run alone.
std::unique_ptr<Execution> make_execution(const Schedule& schedule, Workspace& workspace);

}  // namespace strop::cpu
