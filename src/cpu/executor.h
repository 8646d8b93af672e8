#pragma once

#include <memory>
#include <string>
#include <vector>

#include "cpu/lanes.h"
#include "cpu/step.h"
#include "plan/arena.h"
#include "plan/backend.h"

namespace strop::cpu {

/// Everything that a run needs, fixed in advance.
struct Schedule {
  struct Entry {
    Step step;
    int layer = 0;
  };

  /// In an order in which one thread can run them.
  std::vector<Entry> entries;
  /// The same work as tasks for several threads; none if there is just one.
  std::vector<Lane> lanes;
  std::vector<Layer> layers;
  std::vector<Buffer> buffers;
  Arena arena;
  int workers = 1;
  std::size_t scratch_bytes = 0;  ///< of each worker; a multiple of a cache line
};

std::unique_ptr<Execution> make_execution(const Schedule& schedule, Workspace& workspace);

}  // namespace strop::cpu
