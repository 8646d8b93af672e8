// TensorFlow's benchmark_model: a warm-up, a pass without the layers' times, and a pass with them.

#include <algorithm>
#include <chrono>
#include <limits>
#include <map>
#include <thread>

#include "base/convert.h"
#include "base/error.h"
#include "base/stopwatch.h"
#include "cli/benchmark_model.h"
#include "cli/console.h"
#include "cli/dialects.h"
#include "cli/loading.h"
#include "engine/network.h"
#include "measure/made_up.h"
#include "report/node_tables.h"
#include "report/table.h"
#include "report/text.h"

namespace strop::cli {
namespace {

/// A count or a time of 0 sets no limit.
struct Pass {
  std::int64_t most_runs = 0;
  double most_seconds = 0;
  double pause = 0;

  Repetition rule() const {
    const Repetition unlimited;
    return {.least_runs = unlimited.most_runs,
            .most_runs = most_runs > 0 ? most_runs : unlimited.most_runs,
            .most_seconds = most_seconds > 0 ? most_seconds : unlimited.most_seconds,
            .pause = pause};
  }
};

/// What is said of one input. Either may be empty.
struct Feed {
  std::string name;
  std::string type;
  std::string values;
};

struct TensorFlowJob {
  std::vector<Feed> feeds;
  Pass warm_up;
  Pass timed;
  double rest = 0;
  NodeTables tables;
  bool show_sizes = false;
  bool show_flops = false;
};

std::vector<Feed> read_feeds(Flags& flags, Arguments& arguments) {
  std::vector<std::string> names = flags.list("input_layer");
  if (names.empty() &&
      (flags.has("input_layer_shape") || flags.has("input_layer_type") || flags.has("input_layer_values"))) {
    names = input_names_of(arguments.model);
  }
  read_input_shapes(flags, names, arguments.options);
  const std::vector<std::string> types = flags.list("input_layer_type");
  const std::string all_values = flags.text("input_layer_values");
  std::vector<std::string_view> values = split(all_values, ':');
  if ((!types.empty() && types.size() != names.size()) ||
      (!all_values.empty() && values.size() > names.size())) {
    throw UsageError(
        fmt::format("--input_layer_type and --input_layer_values must match the {} inputs", names.size()));
  }
  values.resize(names.size());
  std::vector<Feed> feeds;
  feeds.reserve(names.size());
  for (std::size_t index = 0; index < names.size(); ++index) {
    feeds.push_back({names[index], types.empty() ? "" : types[index], std::string(values[index])});
  }
  return feeds;
}

std::size_t read_rows(Flags& flags, std::string_view show, std::string_view limit, std::int64_t usual_limit) {
  if (!flags.enabled(show, true)) {
    return 0;
  }
  const std::int64_t rows = flags.integer(limit, usual_limit);
  return rows > 0 ? static_cast<std::size_t>(rows) : NodeTables::kEveryRow;
}

TensorFlowJob read_tensorflow_job(Flags& flags, Arguments& arguments) {
  arguments.options.outputs = flags.list("output_layer");
  const double pause = read_or_none(flags, "inference_delay", read_or_none(flags, "run_delay", 0));
  // The older tool's --num_runs is exact, so it lifts the usual limit on time.
  const Pass timed = {flags.integer("max_num_runs", flags.integer("num_runs", 1000, -1), -1),
                      read_or_none(flags, "max_time", flags.has("num_runs") ? 0 : 10), pause};
  if (timed.most_runs <= 0 && timed.most_seconds <= 0) {
    throw UsageError("either --max_num_runs or --max_time must be more than 0");
  }
  return {.feeds = read_feeds(flags, arguments),
          .warm_up = {flags.integer("warmup_runs", 1), 0, pause},
          .timed = timed,
          .rest = read_or_none(flags, "inter_benchmark_delay", 0),
          .tables = {.in_run_order = read_rows(flags, "show_run_order", "run_order_limit", 0),
                     .by_time = read_rows(flags, "show_time", "time_limit", 10),
                     .by_memory = read_rows(flags, "show_memory", "memory_limit", 10),
                     .by_type = flags.enabled("show_type", true),
                     .summary = flags.enabled("show_summary", true)},
          .show_sizes = flags.enabled("show_sizes"),
          .show_flops = flags.enabled("show_flops")};
}

std::string_view tensorflow_name_of(DType dtype) {
  const std::map<DType, std::string_view> names = {
      {DType::f16, "half"}, {DType::f32, "float"}, {DType::f64, "double"}};
  return names.contains(dtype) ? names.at(dtype) : name_of(dtype);
}

void apply_feed(const Feed& feed, Tensor& input) {
  require(feed.type.empty() || feed.type == tensorflow_name_of(input.dtype()), "input '{}' is {}, not {}",
          feed.name, tensorflow_name_of(input.dtype()), feed.type);
  if (feed.values.empty()) {
    return;
  }
  std::vector<double> values;
  for (const std::string_view value : split(feed.values, ',')) {
    values.push_back(parse_number("input_layer_values", value, std::numeric_limits<double>::lowest()));
  }
  require(std::ssize(values) <= input.size(), "input '{}' has {} elements, but {} values are given",
          feed.name, input.size(), values.size());
  values.resize(input.size());
  input = convert(Tensor::of(input.shape(), values), input.dtype());
}

/// `log` is null for a pass without the layers' times.
Series run_pass(Harness& harness, const Pass& pass, LayerLog* log) {
  const auto or_none = [](double amount) { return amount > 0 ? amount : -1; };
  // The original, too, has no space after "seconds".
  say(fmt::format(
      "Running benchmark for max {} iterations, max {:g} seconds{} detailed stat logging, with {:g}s sleep "
      "between inferences",
      pass.most_runs, or_none(pass.most_seconds), log != nullptr ? "with" : "without", or_none(pass.pause)));
  Series series = log != nullptr ? harness.repeat(pass.rule(), *log) : harness.repeat(pass.rule());
  say(format_microsecond_counts(series.latencies()));
  return series;
}

void show_sizes(const std::vector<TimedLayer>& layers) {
  say("============ Node output tensor sizes in run order ========");
  for (const TimedLayer& timed : layers) {
    say(fmt::format("{}\t{}\t{} bytes", printable(timed.layer.name), format_shapes(timed.layer.outputs),
                    timed.output_bytes()));
  }
}

void show_flops(const std::vector<TimedLayer>& layers, double microseconds) {
  double flops = 0;
  for (const TimedLayer& layer : layers) {
    flops += layer.flops();
  }
  say(flops < 1e9 ? fmt::format("FLOPs estimate: {:.2f} million FLOPs", flops / 1e6)
                  : fmt::format("FLOPs estimate: {:.2f} billion FLOPs", flops / 1e9));
  say(fmt::format("FLOPs/second: {:.2f}B", flops / microseconds / 1e3));
}

}  // namespace

void benchmark_as_tensorflow(Flags& flags, Arguments& arguments) {
  const TensorFlowJob job = read_tensorflow_job(flags, arguments);
  report_unheeded(flags, "TensorFlow");

  say(fmt::format("Graph: [{}]", arguments.model));
  const Stopwatch stopwatch;
  const Engine engine = load(arguments);
  say(fmt::format("Initialized session in {:g}s", stopwatch.seconds()));
  say(fmt::format("Strop runs on {}.", describe_device(engine)));
  std::vector<Tensor> inputs = made_up_inputs(engine);
  for (const Feed& feed : job.feeds) {
    apply_feed(feed, inputs[engine.network().ports().input_index(feed.name)]);
  }

  Harness harness(engine, inputs);
  LayerLog log;
  const std::chrono::duration<double> rest(job.rest);
  const Series warm_up = job.warm_up.most_runs > 0 ? run_pass(harness, job.warm_up, nullptr) : Series();
  std::this_thread::sleep_for(rest);
  const Series plain = run_pass(harness, job.timed, nullptr);
  std::this_thread::sleep_for(rest);
  const Series profiled = run_pass(harness, job.timed, &log);

  say(fmt::format("Average inference timings in us: Warmup: {:.0f}, no stats: {:.0f}, with stats: {:.0f}",
                  mean_microseconds(warm_up), mean_microseconds(plain), mean_microseconds(profiled)));
  const std::vector<TimedLayer> layers = log.layers();
  fmt::print("{}", format_node_tables(layers, log.totals(), job.tables));
  if (job.show_sizes) {
    show_sizes(layers);
  }
  if (job.show_flops) {
    show_flops(layers, mean_microseconds(plain));
  }
}

}  // namespace strop::cli
