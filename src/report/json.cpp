#include "report/json.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "engine/version.h"
#include "report/json_text.h"

namespace strop {
namespace {

Json benchmark_object(const Benchmark& benchmark) {
  const Statistics& latency = benchmark.latency;
  std::vector<double> blocks = benchmark.block_medians;
  std::ranges::transform(blocks, blocks.begin(), milliseconds);
  Json object = {
      {"model", benchmark.model},
      {"inputs", benchmark.inputs},
      {"device", benchmark.device},
      {"threads", benchmark.threads},
      {"streams", benchmark.streams},
      {"rate", benchmark.rate},
      {"version", version()},
      {"latency_ms",
       {{"min", milliseconds(latency.min)},
        {"median", milliseconds(latency.median)},
        {"mean", milliseconds(latency.mean)},
        {"p90", milliseconds(latency.p90)},
        {"p95", milliseconds(latency.p95)},
        {"p99", milliseconds(latency.p99)},
        {"max", milliseconds(latency.max)},
        {"stddev", milliseconds(latency.deviation)}}},
      {"block_medians_ms", blocks},
      {"runs", latency.count},
      {"late_runs", benchmark.late_runs},
      {"runs_per_second", benchmark.runs_per_second},
      {"load_ms", milliseconds(benchmark.load)},
      {"first_run_ms", milliseconds(benchmark.first_run)},
      {"warm_up_runs", benchmark.warm_up_runs},
      {"warm_up_mean_ms", milliseconds(benchmark.warm_up)},
      {"cpu_ms_per_run", milliseconds(benchmark.cpu_time_per_run)},
      {"peak_memory_bytes", benchmark.peak_memory_bytes},
      {"warnings", benchmark.warnings},
  };
  if (const std::optional<DeviceTimes>& times = benchmark.device_times) {
    const auto median = [](const std::vector<double>& samples) {
      return milliseconds(summarize(samples).median);
    };
    object["gpu_ms"] = {{"compute", median(times->compute)},
                        {"upload", median(times->upload)},
                        {"download", median(times->download)},
                        {"enqueue", median(times->enqueue)}};
  }
  if (const std::optional<Comparison>& comparison = benchmark.comparison) {
    object["baseline"] = {{"median_ms", milliseconds(comparison->baseline_median)},
                          {"change", comparison->change.value},
                          {"change_low", comparison->change.low},
                          {"change_high", comparison->change.high}};
  }
  return object;
}

Json type_list(const std::vector<Type>& types) {
  Json list = Json::array();
  for (const Type& type : types) {
    list.push_back(
        fmt::format("{} {}", name_of(type.dtype),
                    is_constant(type.shape) ? to_string(to_shape(type.shape)) : to_string(type.shape)));
  }
  return list;
}

Json layer_list(const Profile& profile) {
  const double total = profile.layer_seconds();
  Json list = Json::array();
  for (const TimedLayer& timed : profile.layers) {
    const Layer& layer = timed.layer;
    const Pace pace = pace_of(timed, profile.roofline);
    list.push_back({{"name", layer.name},
                    {"time_ms", milliseconds(timed.typical)},
                    {"share", total > 0 ? timed.typical / total : 0},
                    {"calls", timed.calls},
                    {"type", layer.type},
                    {"tactic", layer.tactic},
                    {"precision", timed.precision()},
                    {"inputs", type_list(layer.inputs)},
                    {"outputs", type_list(layer.outputs)},
                    {"sources", layer.sources},
                    {"producers", layer.producers},
                    {"flops", layer.flops},
                    {"weight_bytes", layer.weight_bytes},
                    {"activation_bytes", layer.activation_bytes},
                    {"gflops_per_second", pace.flops_per_second / 1e9},
                    {"gb_per_second", pace.bytes_per_second / 1e9},
                    {"bound", pace.bound_by_memory ? "memory" : "arithmetic"},
                    {"of_roofline", pace.of_roofline}});
  }
  return list;
}

/// An event, and a row of a chart in which it overlaps no other.
struct PlacedEvent {
  Timeline::Event event;
  std::size_t row = 0;
};

std::vector<PlacedEvent> place_in_rows(std::vector<Timeline::Event> events) {
  std::erase_if(events, [](const Timeline::Event& event) { return event.end <= event.begin; });
  std::ranges::sort(events, {}, &Timeline::Event::begin);
  std::vector<PlacedEvent> placed;
  std::vector<double> row_ends;
  for (const Timeline::Event& event : events) {
    const auto is_free = [&](double end) { return end <= event.begin; };
    const auto row = static_cast<std::size_t>(std::ranges::find_if(row_ends, is_free) - row_ends.begin());
    row_ends.resize(std::max(row_ends.size(), row + 1));
    row_ends[row] = event.end;
    placed.push_back({event, row});
  }
  return placed;
}

}  // namespace

std::string to_json(const Benchmark& benchmark) {
  return text_of(benchmark_object(benchmark));
}

std::string to_json(const Profile& profile) {
  Json object = benchmark_object(profile.benchmark);
  object["layers_ms"] = milliseconds(profile.layer_seconds());
  object["profiled_ms"] = milliseconds(profile.profiled_latency);
  object["profiler_overhead"] = profile.overhead();
  object["roofline"] = {{"gflops_per_second", profile.roofline.flops / 1e9},
                        {"gb_per_second", profile.roofline.bytes_per_second / 1e9}};
  object["findings"] = profile.findings;
  object["layers"] = layer_list(profile);
  Json& timeline = object["timeline"] = Json::array();
  for (const auto& [event, row] : place_in_rows(profile.timeline)) {
    timeline.push_back({{"layer", event.layer},
                        {"row", row},
                        {"begin_ms", milliseconds(event.begin)},
                        {"end_ms", milliseconds(event.end)}});
  }
  return text_of(object);
}

std::string to_trace(const Profile& profile) {
  // Viewers keep whole nanoseconds, and drop a slice that their own rounding makes overlap the last.
  const auto microseconds = [](double seconds) { return std::floor(seconds * 1e9) / 1e3; };
  constexpr double kNanosecond = 1e-9;

  const Json layers = layer_list(profile);
  Json events = Json::array();
  events.push_back(
      {{"name", "process_name"}, {"ph", "M"}, {"pid", 1}, {"args", {{"name", profile.benchmark.model}}}});
  std::size_t named_rows = 0;
  for (const auto& [event, row] : place_in_rows(profile.timeline)) {
    if (row == named_rows) {
      const Json name = {{"name", fmt::format("Row {}", ++named_rows)}};
      events.push_back({{"name", "thread_name"}, {"ph", "M"}, {"pid", 1}, {"tid", row + 1}, {"args", name}});
    }
    const Layer& layer = profile.layers[event.layer].layer;
    events.push_back({{"name", layer.name},
                      {"cat", layer.type},
                      {"ph", "X"},
                      {"pid", 1},
                      {"tid", row + 1},
                      {"ts", microseconds(event.begin)},
                      {"dur", microseconds(std::max(event.end - event.begin - kNanosecond, 0.0))},
                      {"args", layers[event.layer]}});
  }
  return text_of({{"displayTimeUnit", "ns"}, {"traceEvents", events}}, -1);
}

Benchmark baseline_from_json(std::string_view json) {
  try {
    const Json object = Json::parse(json);
    Benchmark baseline = {.device = object.at("device"),
                          .threads = object.at("threads"),
                          .streams = object.at("streams"),
                          .rate = object.at("rate"),
                          .inputs = object.at("inputs"),
                          .latency = {.median = object.at("latency_ms").at("median").get<double>() / 1e3}};
    for (const double median : object.at("block_medians_ms")) {
      require(median > 0, "a time of {} ms cannot be right", median);
      baseline.block_medians.push_back(median / 1e3);
    }
    require(baseline.block_medians.size() >= 2, "a baseline needs at least two runs");
    return baseline;
  } catch (const Json::exception& error) {
    fail("this is not the JSON of `strop bench` or `strop profile`: {}", error.what());
  }
}

}  // namespace strop
