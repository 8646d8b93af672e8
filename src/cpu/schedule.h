#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/file.h"
#include "cpu/step.h"
#include "plan/arena.h"
#include "plan/backend.h"

namespace strop::cpu {

/// The steps of one layer, and the buffers that they touch. The tasks of a step are dealt out to the lanes
/// from `use.first_lane` on.
struct PreparedLayer {
  Layer description;
  std::vector<Step> steps;
  BufferUse use;
  std::vector<Bytes> weights;  ///< kept alive for the steps
  double seconds = 0;          ///< estimated, on one thread
  std::vector<Layout> inputs;
  std::vector<Layout> outputs;
};

/// A plan that runs the layers over one arena, on up to `threads` threads. The first buffers are the inputs
/// and then the outputs, as Placement orders them.
std::unique_ptr<Plan> schedule(std::vector<PreparedLayer> layers, std::vector<Buffer> buffers, int threads);

}  // namespace strop::cpu
