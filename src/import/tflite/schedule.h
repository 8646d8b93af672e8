#pragma once

#include <vector>

#include "graph/plugins.h"
#include "import/tflite/file.h"

namespace strop::tflite {

/// The part of a subgraph that leads from the `given` tensors to the `wanted` ones.
struct Schedule {
  Schedule(const File& file, const Subgraph& subgraph, std::vector<int> given, std::vector<int> wanted);

  /// All that the subgraph's own outputs need.
  Schedule(const File& file, const Subgraph& subgraph)
      : Schedule(file, subgraph, subgraph.inputs, subgraph.outputs) {}

  const Subgraph& subgraph;
  std::vector<int> given;
  std::vector<int> wanted;
  std::vector<const Operator*> operators;  ///< in order; those that may assign to variables always run
  std::vector<bool> is_needed;             ///< for each tensor
};

/// Fails with a list of every operator that cannot be lowered, in the schedule or in a subgraph that it runs.
void require_supported(const File& file, const Schedule& schedule, const Plugins& plugins);

}  // namespace strop::tflite
