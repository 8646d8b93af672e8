#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "graph/graph.h"
#include "plan/precision.h"

namespace strop {

/// What the guard asks of a result.
enum class Demand : std::uint8_t {
  finite,
  /// As `close`, unless a nudge to the inputs moves it too far even in float32.
  close_if_stable,
  close,
};

/// A graph with the results by which it can be judged.
///
/// Some outputs say little about rounding. An index, a detection or a saturated softmax hides any error until
/// two scores change places, and then shows a huge one. So the scores behind them become outputs too.
struct Watched {
  std::shared_ptr<const Graph> graph;
  std::vector<Demand> demands;  ///< by output
};

Watched watch(const Graph& graph, Precision precision);

/// Whether the node sums products, which is where a back end has ways to round.
bool sums_products(const Node& node);

/// Whether the node quantises its result to 8 bits, though it may give the codes as floats.
bool gives_codes(const Node& node);

/// Whether the graph is quantised, and not only its weights.
bool rounds_activations(const Graph& graph);

}  // namespace strop
