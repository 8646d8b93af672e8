#pragma once

// The one loop that times runs. Benchmarks, profiles and the other tools' dialects are ways of calling it.

#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <span>
#include <vector>

#include "strop/engine.h"

namespace strop {

class LayerLog;

/// Runs go on until both least amounts are reached, or either most. Times are in seconds.
struct Repetition {
  std::int64_t least_runs = 1;
  double least_seconds = 0;
  std::int64_t most_runs = std::numeric_limits<std::int64_t>::max();
  double most_seconds = std::numeric_limits<double>::infinity();
  /// Run n starts no sooner than n periods after the first.
  double period = 0;
  /// The rest between the end of a run and the start of the next.
  double pause = 0;
};

/// When a run was made, in seconds from the start of its series.
struct RunTime {
  double begin = 0;
  double end = 0;

  double seconds() const { return end - begin; }
};

struct Series {
  std::vector<RunTime> runs;  ///< in order of their beginning
  /// Those of a paced series that ended after the next was due.
  std::int64_t late_runs = 0;
  double seconds = 0;
  double cpu_seconds = 0;  ///< of the whole process

  std::vector<double> latencies() const;

  /// Continues this series with another, as though no time had passed between them.
  void append(const Series& later);
};

/// Runs an engine on the same inputs over and over.
class Harness {
 public:
  /// Each stream is a caller with a thread, memory and state of its own.
  Harness(const Engine& engine, std::span<const Tensor> inputs, int streams = 1);
  ~Harness();

  /// All the streams run at once, and each follows the whole rule.
  Series repeat(const Repetition& rule);

  /// The first stream runs alone, and its layers are timed. A new log costs one more run, which does not
  /// count.
  Series repeat(const Repetition& rule, LayerLog& log);

  /// The results of the first stream's latest run.
  const std::vector<Tensor>& outputs() const;

 private:
  struct Stream;

  std::vector<Tensor> inputs_;
  std::vector<std::unique_ptr<Stream>> streams_;
};

/// The memory that this process holds, in bytes.
struct MemoryUse {
  std::size_t resident = 0;
  std::size_t peak = 0;
};

MemoryUse memory_use();

}  // namespace strop
