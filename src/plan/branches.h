#pragma once

#include <optional>
#include <vector>

#include "plan/arena.h"

namespace strop {

/// A layer before it is prepared.
struct LayerSketch {
  BufferUse use;
  double seconds = 0;  ///< on one lane
};

struct Assignment {
  int layer = 0;
  /// The lane that runs the whole layer; with none, all lanes share it.
  std::optional<int> lane;
};

/// Orders the layers, and gives whole branches to different lanes wherever that should be quicker than
/// sharing out each of their layers, which makes the lanes meet and swap results every time.
std::vector<Assignment> assign_branches(const std::vector<LayerSketch>& layers,
                                        const std::vector<Buffer>& buffers, int lanes);

}  // namespace strop
