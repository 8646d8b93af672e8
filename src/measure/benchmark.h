#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "measure/device_times.h"
#include "measure/harness.h"
#include "measure/statistics.h"
#include "strop/engine.h"

namespace strop {

struct BenchmarkSettings {
  double warm_up_seconds = 0.2;
  double seconds = 1;
  /// Exactly this many timed runs in each stream, however long they take.
  std::optional<std::int64_t> runs;
  /// Callers that run at once.
  int streams = 1;
  /// The runs that each stream starts in a second; with 0, each follows the last at once.
  double rate = 0;

  /// The rule for the timed runs. Fails on a setting that is out of range.
  Repetition repetition() const;
};

/// How a benchmark differs from an earlier one.
struct Comparison {
  double baseline_median = 0;
  Estimate change;  ///< of the latency; 0.05 is 5% slower
};

/// What timing an engine found. Times are in seconds.
struct Benchmark {
  std::string model;
  std::string device;
  int threads = 1;
  int streams = 1;
  double rate = 0;
  std::vector<std::string> inputs;  ///< such as "x: float32 1x3x8x8"

  double load = 0;  ///< for whoever loaded the engine to fill in
  double first_run = 0;
  std::int64_t warm_up_runs = 0;
  double warm_up = 0;  ///< the mean of those runs

  Statistics latency;
  std::vector<double> block_medians;
  double runs_per_second = 0;
  std::int64_t late_runs = 0;
  double cpu_time_per_run = 0;
  std::size_t peak_memory_bytes = 0;  ///< of the whole process

  std::optional<DeviceTimes> device_times;
  std::optional<Comparison> comparison;
  /// Reasons not to trust the figures, as sentences.
  std::vector<std::string> warnings;
};

/// Runs the engine over and over, in contexts of its own.
Benchmark benchmark(const Engine& engine, std::span<const Tensor> inputs, const BenchmarkSettings& settings);

/// The halves of a benchmark, for a caller that makes the timed runs in its own way. The first makes the
/// first run and warms up; the second adds what the timed runs show.
Benchmark begin_benchmark(const Engine& engine, std::span<const Tensor> inputs,
                          const BenchmarkSettings& settings, Harness& harness);
void conclude_benchmark(const Series& timed, Benchmark& benchmark);

/// Sets the comparison, and warns of conditions that were not the same.
void compare_with(const Benchmark& baseline, Benchmark& current);

}  // namespace strop
