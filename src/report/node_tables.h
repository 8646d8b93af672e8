#pragma once

// The statistics and tables of TensorFlow's and TFLite's benchmark_model. Scripts find their data by the
// titles and by counting lines, so the blank lines matter.

#include <cstddef>
#include <limits>
#include <span>
#include <string>
#include <vector>

#include "measure/layer_log.h"

namespace strop {

/// Such as "count=3 first=12 curr=10 min=9 max=12 avg=10.3333 std=1", in whole microseconds.
std::string format_microsecond_counts(std::span<const double> seconds);

struct NodeTables {
  static constexpr std::size_t kEveryRow = std::numeric_limits<std::size_t>::max();

  /// The rows of each table; with none, it is left out.
  std::size_t in_run_order = kEveryRow;
  std::size_t by_time = 10;
  std::size_t by_memory = 0;
  bool by_type = true;
  bool summary = true;
  bool as_csv = false;
};

/// `totals` is the sum over the layers in each run.
std::string format_node_tables(std::span<const TimedLayer> layers, std::span<const double> totals,
                               const NodeTables& tables);

}  // namespace strop
