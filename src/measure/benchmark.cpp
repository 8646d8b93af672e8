#include "measure/benchmark.h"

#include <algorithm>
#include <cmath>

#include "base/convert.h"
#include "base/error.h"
#include "engine/network.h"

namespace strop {
namespace {

constexpr std::int64_t kFewestRuns = 5;

/// A median that is less certain than this cannot show the small changes that people look for.
constexpr double kMostUncertainty = 0.03;
constexpr double kWidestSpread = 0.5;

std::vector<std::string> doubts_about(const Benchmark& benchmark) {
  const Statistics& latency = benchmark.latency;
  const double uncertainty = relative_uncertainty(benchmark.block_medians).value_or(0);
  const double spread = latency.p90 / latency.median - 1;
  std::vector<std::string> doubts;
  if (latency.count < kFewestRuns) {
    doubts.push_back(fmt::format("Fewer than {} runs are too few to trust.", kFewestRuns));
  } else if (uncertainty > kMostUncertainty) {
    doubts.push_back(
        fmt::format("The runs were too noisy to trust: the median is uncertain by {:.0f}%. Stop other "
                    "work, or time for longer.",
                    100 * uncertainty));
  } else if (spread > kWidestSpread) {
    doubts.push_back(fmt::format(
        "The runs were noisy: a tenth of them took {:.0f}% longer than the median, or more.", 100 * spread));
  }
  if (benchmark.late_runs > 0) {
    doubts.push_back(fmt::format("{} of {} runs ended after the next was due; latencies leave out the wait.",
                                 benchmark.late_runs, latency.count));
  }
  return doubts;
}

}  // namespace

Repetition BenchmarkSettings::repetition() const {
  for (const double amount : {warm_up_seconds, seconds, rate}) {
    require(std::isfinite(amount) && amount >= 0, "times and rates must be finite and at least 0, not {}",
            amount);
  }
  require(runs.value_or(1) >= 1, "there must be at least 1 run, not {}", runs.value_or(1));
  return {.least_runs = runs.value_or(kFewestRuns),
          .least_seconds = runs ? 0 : seconds,
          .period = rate > 0 ? 1 / rate : 0};
}

Benchmark benchmark(const Engine& engine, std::span<const Tensor> inputs, const BenchmarkSettings& settings) {
  const Repetition rule = settings.repetition();
  Harness harness(engine, inputs, settings.streams);
  Benchmark result = begin_benchmark(engine, inputs, settings, harness);
  conclude_benchmark(harness.repeat(rule), result);
  result.device_times = time_on_device(engine, inputs);
  return result;
}

Benchmark begin_benchmark(const Engine& engine, std::span<const Tensor> inputs,
                          const BenchmarkSettings& settings, Harness& harness) {
  const Network& network = engine.network();
  Benchmark result = {.model = network.origin().name,
                      .device = network.target().device,
                      .threads = network.target().threads,
                      .streams = settings.streams,
                      .rate = settings.rate,
                      .first_run = harness.repeat({}).runs.front().seconds()};
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    result.inputs.push_back(fmt::format("{}: {} {}", engine.inputs()[index].name,
                                        name_of(inputs[index].dtype()), to_string(inputs[index].shape())));
  }
  const Series warm_up = harness.repeat({.least_runs = 0, .least_seconds = settings.warm_up_seconds});
  result.warm_up_runs = std::ssize(warm_up.runs);
  result.warm_up = warm_up.runs.empty() ? 0 : summarize(warm_up.latencies()).mean;
  return result;
}

void conclude_benchmark(const Series& timed, Benchmark& benchmark) {
  benchmark.peak_memory_bytes = memory_use().peak;
  const std::vector<double> latencies = timed.latencies();
  const auto runs = static_cast<double>(latencies.size());
  benchmark.latency = summarize(latencies);
  benchmark.block_medians = block_medians(latencies);
  // The last run of a paced stream has a whole period to itself, as the others had.
  const double paced_seconds = benchmark.rate > 0 ? runs / benchmark.streams / benchmark.rate : 0;
  benchmark.runs_per_second = runs / std::max(timed.seconds, paced_seconds);
  benchmark.late_runs = timed.late_runs;
  benchmark.cpu_time_per_run = timed.cpu_seconds / runs;
  benchmark.warnings = doubts_about(benchmark);
}

void compare_with(const Benchmark& baseline, Benchmark& current) {
  current.comparison = {.baseline_median = baseline.latency.median,
                        .change = relative_change(baseline.block_medians, current.block_medians)};
  const auto check = [&](std::string_view what, const auto& before, const auto& now) {
    if (before != now) {
      current.warnings.push_back(fmt::format("The baseline's {} was {}, not {}.", what, before, now));
    }
  };
  check("device", baseline.device, current.device);
  check("count of threads", baseline.threads, current.threads);
  check("count of streams", baseline.streams, current.streams);
  check("rate", baseline.rate, current.rate);
  for (std::size_t index = 0; index < std::min(baseline.inputs.size(), current.inputs.size()); ++index) {
    check("input", baseline.inputs[index], current.inputs[index]);
  }
}

}  // namespace strop
