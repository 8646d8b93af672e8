#include "report/json.h"

#include <nlohmann/json.hpp>

namespace strop {

std::string to_json(const Benchmark& benchmark) {
  constexpr double kMilliseconds = 1e3;
  const Statistics& latency = benchmark.latency;
  const nlohmann::ordered_json report = {
      {"latency_ms",
       {{"min", latency.min * kMilliseconds},
        {"median", latency.median * kMilliseconds},
        {"mean", latency.mean * kMilliseconds},
        {"p90", latency.p90 * kMilliseconds},
        {"p99", latency.p99 * kMilliseconds},
        {"max", latency.max * kMilliseconds},
        {"stddev", latency.deviation * kMilliseconds}}},
      {"runs", latency.count},
      {"warm_up_runs", benchmark.warm_up_runs},
      {"runs_per_second", benchmark.runs_per_second},
      {"load_ms", benchmark.load * kMilliseconds},
      {"first_run_ms", benchmark.first_run * kMilliseconds},
      {"cpu_ms_per_run", benchmark.cpu_time_per_run * kMilliseconds},
      {"peak_memory_bytes", benchmark.peak_memory_bytes},
      {"device", benchmark.device},
      {"threads", benchmark.threads},
  };
  return report.dump(2) + '\n';
}

}  // namespace strop
