#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "measure/statistics.h"
#include "strop/engine.h"

namespace strop {

struct BenchmarkSettings {
  double warm_up_seconds = 0.2;
  double seconds = 1;
  /// Exactly this many timed runs, however long they take.
  std::optional<std::int64_t> runs;
};

/// What timing an engine found. Times are in seconds.
struct Benchmark {
  std::string device;
  int threads = 1;
  double load = 0;  ///< for whoever loaded the engine to fill in
  double first_run = 0;
  std::int64_t warm_up_runs = 0;
  Statistics latency;
  double runs_per_second = 0;
  double cpu_time_per_run = 0;
  std::size_t peak_memory_bytes = 0;  ///< of the whole process
};

/// Runs the engine over and over, in a context of its own.
Benchmark benchmark(const Engine& engine, std::span<const Tensor> inputs, const BenchmarkSettings& settings);

/// A stand-in for an input, the same every time: noise for floats and bytes, and otherwise ones, which are
/// valid as indices, lengths and masks. An open first size is 1; other open sizes need a range.
Tensor made_up_input(const TensorInfo& input);

}  // namespace strop
