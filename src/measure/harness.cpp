#include "measure/harness.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <ctime>
#include <fstream>
#include <future>
#include <thread>
#include <utility>

#include "base/error.h"
#include "base/stopwatch.h"
#include "engine/runner.h"
#include "measure/layer_log.h"

namespace strop {
namespace {

constexpr int kMostStreams = 1024;

double process_cpu_seconds() {
  return static_cast<double>(std::clock()) / CLOCKS_PER_SEC;
}

bool wants_more(const Repetition& rule, std::int64_t runs, double elapsed) {
  const bool within_limits = runs < rule.most_runs && (runs == 0 || elapsed <= rule.most_seconds);
  return within_limits && (runs < rule.least_runs || elapsed < rule.least_seconds);
}

void sleep_until(double due, const Stopwatch& clock) {
  constexpr double kLongestNap = 0.1;
  for (double left = due - clock.seconds(); left > 0; left = due - clock.seconds()) {
    std::this_thread::sleep_for(std::chrono::duration<double>(std::min(left, kLongestNap)));
    CancelScope::check();
  }
}

}  // namespace

std::vector<double> Series::latencies() const {
  std::vector<double> all(runs.size());
  std::ranges::transform(runs, all.begin(), &RunTime::seconds);
  return all;
}

void Series::append(const Series& later) {
  for (const RunTime& run : later.runs) {
    runs.push_back({seconds + run.begin, seconds + run.end});
  }
  late_runs += later.late_runs;
  seconds += later.seconds;
  cpu_seconds += later.cpu_seconds;
}

struct Harness::Stream {
  explicit Stream(std::shared_ptr<const Network> network) : runner(std::move(network)) {}

  /// Leaves the totals of the series to the caller. `log` may be null.
  Series repeat(std::span<const Tensor> inputs, const Repetition& rule, const Stopwatch& clock,
                LayerLog* log) {
    Series series;
    for (double due = 0; wants_more(rule, std::ssize(series.runs), due);) {
      CancelScope::check();
      if (rule.period > 0 || rule.pause > 0) {
        sleep_until(due, clock);
      }
      const double begin = clock.seconds();
      std::vector<Tensor> results = runner.run(inputs, log != nullptr ? &log->begin_run() : nullptr);
      const double end = clock.seconds();

      if (log != nullptr) {
        log->end_run();
      }
      outputs = std::move(results);
      series.runs.push_back({begin, end});
      const double next_beat = rule.period * static_cast<double>(series.runs.size());
      series.late_runs += rule.period > 0 && end > next_beat ? 1 : 0;
      due = std::max(next_beat, end + rule.pause);
    }
    return series;
  }

  Runner runner;
  std::vector<Tensor> outputs;
};

Harness::Harness(const Engine& engine, std::span<const Tensor> inputs, int streams)
    : inputs_(inputs.begin(), inputs.end()) {
  require(streams >= 1 && streams <= kMostStreams, "streams must be from 1 to {}, not {}", kMostStreams,
          streams);
  const std::shared_ptr<const Network> network(std::make_shared<Engine>(engine), &engine.network());
  for (int index = 0; index < streams; ++index) {
    streams_.push_back(std::make_unique<Stream>(network));
  }
}

Harness::~Harness() = default;

Series Harness::repeat(const Repetition& rule) {
  const double cpu_start = process_cpu_seconds();
  const Stopwatch clock;
  std::atomic<bool> is_abandoned = false;
  const auto run_stream = [&](std::size_t index) {
    const CancelScope scope([&] { return is_abandoned.load(std::memory_order_relaxed); });
    return streams_[index]->repeat(inputs_, rule, clock, nullptr);
  };
  std::vector<std::future<Series>> others;
  for (std::size_t index = 1; index < streams_.size(); ++index) {
    others.push_back(std::async(std::launch::async, run_stream, index));
  }
  Series all;
  try {
    all = streams_.front()->repeat(inputs_, rule, clock, nullptr);
  } catch (...) {
    is_abandoned = true;
    throw;
  }
  for (std::future<Series>& other : others) {
    all.append(other.get());
  }
  all.seconds = clock.seconds();
  all.cpu_seconds = process_cpu_seconds() - cpu_start;
  std::ranges::sort(all.runs, {}, &RunTime::begin);
  return all;
}

Series Harness::repeat(const Repetition& rule, LayerLog& log) {
  if (!log.knows_layers()) {
    streams_.front()->runner.run(inputs_, &log.begin_run());
  }
  const double cpu_start = process_cpu_seconds();
  const Stopwatch clock;
  Series series = streams_.front()->repeat(inputs_, rule, clock, &log);
  series.seconds = clock.seconds();
  series.cpu_seconds = process_cpu_seconds() - cpu_start;
  return series;
}

const std::vector<Tensor>& Harness::outputs() const {
  return streams_.front()->outputs;
}

// getrusage would count the process that started this one too.
MemoryUse memory_use() {
  MemoryUse kibibytes;
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word;) {
    if (word == "VmRSS:") {
      status >> kibibytes.resident;
    } else if (word == "VmHWM:") {
      status >> kibibytes.peak;
    }
  }
  return {kibibytes.resident * 1024, kibibytes.peak * 1024};
}

}  // namespace strop
