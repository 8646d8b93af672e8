#include "report/timing.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/units.h"
#include "report/table.h"
#include "report/text.h"

namespace strop {
namespace {

constexpr std::size_t kWidestTactic = 32;
constexpr std::size_t kWidestName = 60;

std::string labelled(std::string_view label, std::string_view value) {
  return fmt::format("{:<13}{}\n", label, value);
}

std::string format_share(double part, double whole) {
  return fmt::format("{:.1f}%", whole > 0 ? 100 * part / whole : 0);
}

std::string format_comparison(const Comparison& comparison) {
  const Estimate& change = comparison.change;
  const std::string_view direction = change.value > 0 ? "slower" : "faster";
  return fmt::format("{}: {:+.1f}% (95% interval {:+.1f}% to {:+.1f}%) on {}",
                     change.low > 0 || change.high < 0 ? direction : "no clear change", 100 * change.value,
                     100 * change.low, 100 * change.high, format_seconds(comparison.baseline_median));
}

std::string describe_runs(const Benchmark& benchmark) {
  std::string text = std::to_string(benchmark.latency.count);
  if (benchmark.streams > 1) {
    text += fmt::format(" in {} streams", benchmark.streams);
  }
  if (benchmark.rate > 0) {
    text += fmt::format(", paced at {} a second; {} late", benchmark.rate, benchmark.late_runs);
  }
  return text;
}

std::string format_layer_times(const Profile& profile, const std::vector<std::size_t>& positions) {
  const double total = profile.layer_seconds();
  std::vector<Row> rows;
  for (const std::size_t position : positions) {
    const TimedLayer& timed = profile.layers[position];
    const Layer& layer = timed.layer;
    const Pace pace = pace_of(timed, profile.roofline);
    const std::string calls = timed.calls == 1 ? "" : fmt::format(" x{:.4g}", timed.calls);
    rows.push_back({std::to_string(position), format_seconds(timed.typical),
                    format_share(timed.typical, total), layer.type + calls,
                    shortened(layer.tactic, kWidestTactic), std::string(timed.precision()),
                    format_shapes(layer.outputs), fmt::format("{:.1f}", pace.flops_per_second / 1e9),
                    fmt::format("{:.1f}", pace.bytes_per_second / 1e9),
                    fmt::format("{:.0f}% {}", 100 * pace.of_roofline, pace.bound_by_memory ? "M" : "A"),
                    shortened(layer.name, kWidestName)});
  }
  return format_table({{"#", true},
                       {"Time", true},
                       {"Share", true},
                       {"Type"},
                       {"Tactic"},
                       {"Precision"},
                       {"Output"},
                       {"GFLOP/s", true},
                       {"GB/s", true},
                       {"Roofline", true},
                       {"From"}},
                      rows);
}

std::string format_layer_memory(const Profile& profile, const std::vector<std::size_t>& positions) {
  std::vector<Row> rows;
  for (const std::size_t position : positions) {
    const TimedLayer& timed = profile.layers[position];
    const Layer& layer = timed.layer;
    rows.push_back({std::to_string(position), format_bytes(layer.weight_bytes),
                    format_bytes(layer.activation_bytes), format_seconds(timed.typical), layer.type,
                    format_shapes(layer.inputs), format_shapes(layer.outputs),
                    shortened(layer.name, kWidestName)});
  }
  return format_table({{"#", true},
                       {"Weights", true},
                       {"Tensors", true},
                       {"Time", true},
                       {"Type"},
                       {"Input"},
                       {"Output"},
                       {"From"}},
                      rows);
}

std::string format_types(const Profile& profile) {
  const double total = profile.layer_seconds();
  std::vector<Row> rows;
  for (const TypeTotal& type : totals_by_type(profile.layers, &TimedLayer::typical)) {
    rows.push_back({type.type, std::to_string(type.layers), format_seconds(type.seconds),
                    format_share(type.seconds, total), fmt::format("{:.2f}", type.flops / 1e6)});
  }
  return format_table({{"Type"}, {"Layers", true}, {"Time", true}, {"Share", true}, {"MFLOP", true}}, rows);
}

std::string format_profile_table(const Profile& profile, std::string_view name, std::size_t top) {
  const std::vector<TimedLayer>& layers = profile.layers;
  if (name == "order") {
    return "Layers in run order:\n" +
           format_layer_times(profile, ranked(layers, by_run_order, layers.size()));
  }
  if (name == "time") {
    const auto by_time = [](const TimedLayer& layer) { return layer.typical; };
    return "Layers by time:\n" + format_layer_times(profile, ranked(layers, by_time, top));
  }
  if (name == "memory") {
    const auto by_bytes = [](const TimedLayer& timed) {
      return static_cast<double>(timed.layer.weight_bytes + timed.layer.activation_bytes);
    };
    return "Layers by memory:\n" + format_layer_memory(profile, ranked(layers, by_bytes, top));
  }
  return "Time by type:\n" + format_types(profile);
}

std::string format_roofline(const Profile& profile) {
  std::string text = labelled(
      "Roofline:", fmt::format("{:.0f} GFLOP/s of arithmetic (A), {:.1f} GB/s from main memory (M)",
                               profile.roofline.flops / 1e9, profile.roofline.bytes_per_second / 1e9));
  const auto passes = [&](const TimedLayer& layer) {
    return pace_of(layer, profile.roofline).of_roofline > 1;
  };
  if (std::ranges::any_of(profile.layers, passes)) {
    text += labelled(
        "", "Over 100% A: the tactic multiplies less than the plain algorithm, which is what is counted.");
    text += labelled("", "Over 100% M: the data were in a cache, or weights that meet zeros were skipped.");
  }
  return text;
}

}  // namespace

std::string format_benchmark(const Benchmark& benchmark) {
  const Statistics& latency = benchmark.latency;
  std::string text;
  const auto add = [&](std::string_view label, std::string_view value) { text += labelled(label, value); };
  add("Load:", format_seconds(benchmark.load));
  add("First run:", format_seconds(benchmark.first_run));
  if (benchmark.warm_up_runs > 0) {
    add("Warm-up:",
        fmt::format("{} runs, mean {}", benchmark.warm_up_runs, format_seconds(benchmark.warm_up)));
  }
  add("Runs:", describe_runs(benchmark));
  add("Latency:", fmt::format("median {}, mean {} +/- {}", format_seconds(latency.median),
                              format_seconds(latency.mean), format_seconds(latency.deviation)));
  add("", fmt::format("min {}, 90% {}, 95% {}, 99% {}, max {}", format_seconds(latency.min),
                      format_seconds(latency.p90), format_seconds(latency.p95), format_seconds(latency.p99),
                      format_seconds(latency.max)));
  if (const std::optional<DeviceTimes>& times = benchmark.device_times) {
    const auto median = [](const std::vector<double>& samples) {
      return format_seconds(summarize(samples).median);
    };
    add("GPU:",
        fmt::format("kernels {} with the inputs there; copies {} in and {} out; {} on the host to enqueue",
                    median(times->compute), median(times->upload), median(times->download),
                    median(times->enqueue)));
  }
  add("Throughput:", fmt::format("{:.1f} runs/s", benchmark.runs_per_second));
  add("CPU time:", fmt::format("{} a run", format_seconds(benchmark.cpu_time_per_run)));
  add("Peak memory:", format_bytes(benchmark.peak_memory_bytes));
  if (benchmark.comparison) {
    add("Baseline:", format_comparison(*benchmark.comparison));
  }
  return text;
}

std::string format_profile(const Profile& profile, const ProfileTables& tables) {
  std::string text;
  for (const std::string& name : tables.names) {
    text += '\n' + format_profile_table(profile, name, tables.top);
  }
  text += '\n' + format_benchmark(profile.benchmark);
  text += labelled("Layers:",
                   fmt::format("{} in all, which take {}, or {} of the median", profile.layers.size(),
                               format_seconds(profile.layer_seconds()),
                               format_share(profile.layer_seconds(), profile.benchmark.latency.median)));
  text +=
      labelled("Profiler:", fmt::format("{:+.1f}% on the runs that it timed, which the latency leaves out",
                                        100 * profile.overhead()));
  text += format_roofline(profile);
  if (!profile.findings.empty()) {
    text += "\nFindings:\n";
  }
  for (const std::string& finding : profile.findings) {
    text += fmt::format("  - {}\n", printable(finding));
  }
  return text;
}

}  // namespace strop
