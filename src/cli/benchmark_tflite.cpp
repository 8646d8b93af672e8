// TFLite's benchmark_model: a warm-up, and then one pass that may time the layers.

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <limits>
#include <random>

#include "base/convert.h"
#include "base/error.h"
#include "base/stopwatch.h"
#include "cli/benchmark_model.h"
#include "cli/console.h"
#include "cli/destinations.h"
#include "cli/dialects.h"
#include "cli/loading.h"
#include "engine/network.h"
#include "measure/made_up.h"
#include "report/node_tables.h"
#include "report/precision.h"

namespace strop::cli {
namespace {

struct ValueRange {
  std::size_t input = 0;
  std::int64_t low = 0;
  std::int64_t high = 0;
};

struct ValueFile {
  std::size_t input = 0;
  std::string path;
};

struct TfLiteJob {
  std::vector<ValueRange> ranges;
  std::vector<ValueFile> files;
  Repetition warm_up;
  Repetition timed;
  bool dry_run = false;
  std::string outputs_file;
  bool profile = false;
  NodeTables tables;
  std::string profile_file;
};

/// Splits "NAME:FILE", where a colon in the name is written "::" or "\:".
InputFile split_value_file(std::string_view text) {
  InputFile file;
  for (; !text.empty(); text.remove_prefix(1)) {
    if (text.starts_with("::") || text.starts_with("\\:")) {
      text.remove_prefix(1);
    } else if (text.front() == ':') {
      file.path = text.substr(1);
      return file;
    }
    file.name += text.front();
  }
  throw UsageError(fmt::format("--input_layer_value_files has no file for '{}'", file.name));
}

/// The names of --input_layer stand for the model's inputs by position, whatever the model calls them.
void read_tflite_inputs(Flags& flags, Arguments& arguments, TfLiteJob& job) {
  const auto is_about_inputs = [](const Flags::Given& flag) { return flag.name.starts_with("input_layer"); };
  if (std::ranges::none_of(flags.given(), is_about_inputs)) {
    return;
  }
  const std::vector<std::string> own_names = input_names_of(arguments.model, arguments.options.signature);
  const std::vector<std::string> names = flags.has("input_layer") ? flags.list("input_layer") : own_names;
  require(names.size() == own_names.size(), "--input_layer names {} inputs, but the model has {}",
          names.size(), own_names.size());
  read_input_shapes(flags, own_names, arguments.options);

  const auto position_of = [&](std::string_view name) {
    const auto found = std::ranges::find(names, name);
    require(found != names.end(), "'{}' is not among the inputs, which --input_layer names", name);
    return static_cast<std::size_t>(found - names.begin());
  };
  for (const std::string& range : flags.list("input_layer_value_range", ':')) {
    const std::vector<std::string_view> fields = split(range, ',');
    if (fields.size() != 3) {
      throw UsageError(fmt::format("--input_layer_value_range takes NAME,LOW,HIGH, not '{}'", range));
    }
    const std::int64_t low =
        parse_integer("input_layer_value_range", fields[1], std::numeric_limits<int>::min());
    job.ranges.push_back(
        {position_of(fields[0]), low, parse_integer("input_layer_value_range", fields[2], low)});
  }
  for (const std::string& item : flags.list("input_layer_value_files")) {
    const InputFile file = split_value_file(item);
    job.files.push_back({position_of(file.name), file.path});
  }
}

void read_tflite_profiling(Flags& flags, TfLiteJob& job) {
  const std::string csv_file = flags.text("profiling_output_csv_file");
  const std::string mode = flags.text("op_profiling_output_mode", csv_file.empty() ? "stdout" : "csv");
  if (mode != "stdout" && mode != "csv") {
    throw UsageError(
        fmt::format("--op_profiling_output_mode takes stdout or csv, not '{}'; `strop profile --json` "
                    "writes a profile for programs",
                    mode));
  }
  job.tables.as_csv = mode == "csv";
  job.profile_file = flags.text("op_profiling_output_file", csv_file);
}

TfLiteJob read_tflite_job(Flags& flags, Arguments& arguments) {
  arguments.options.signature = flags.text("signature_to_run_for");
  arguments.options.strict_precision = flags.enabled("xnnpack_force_fp16");
  if (flags.enabled("allow_fp16") || arguments.options.strict_precision) {
    arguments.options.precision = "fp16";
  }
  TfLiteJob job = {.dry_run = flags.enabled("dry_run")};
  read_tflite_inputs(flags, arguments, job);
  if (job.dry_run) {
    return job;
  }
  const double frequency = read_or_none(flags, "run_frequency", 0);
  job.timed = {.least_runs = std::max<std::int64_t>(flags.integer("num_runs", 50, -1), 1),
               .least_seconds = read_or_none(flags, "min_secs", 1),
               .most_seconds = read_or_none(flags, "max_secs", 150),
               .period = frequency > 0 ? 1 / frequency : 0,
               .pause = frequency > 0 ? 0 : read_or_none(flags, "run_delay", 0)};
  job.warm_up = job.timed;
  job.warm_up.least_runs = flags.integer("warmup_runs", 1);
  job.warm_up.least_seconds = read_or_none(flags, "warmup_min_secs", 0.5);
  job.outputs_file = flags.text("output_filepath");
  job.profile = flags.enabled("enable_op_profiling");
  if (job.profile) {
    read_tflite_profiling(flags, job);
  }
  Paths read(job.files.size());
  std::ranges::transform(job.files, read.begin(), &ValueFile::path);
  check_destinations(arguments, {job.outputs_file, job.profile_file}, read);
  return job;
}

/// The original echoes only what was given.
void echo_parameters(const Flags& flags, const Arguments& arguments, const TfLiteJob& job) {
  const auto echo = [&](std::string_view flag, std::string_view label, const auto& value) {
    if (flags.has(flag)) {
      say(fmt::format("{}: [{}]", label, value));
    }
  };
  say(fmt::format("Log parameter values verbosely: [{:d}]", arguments.verbose));
  echo("num_runs", "Min num runs", job.timed.least_runs);
  echo("min_secs", "Min runs duration (seconds)", job.timed.least_seconds);
  echo("max_secs", "Max runs duration (seconds)", job.timed.most_seconds);
  echo("num_threads", "Num threads", arguments.options.threads);
  echo("warmup_runs", "Min warmup runs", job.warm_up.least_runs);
  echo("warmup_min_secs", "Min warmup runs duration (seconds)", job.warm_up.least_seconds);
  echo("allow_fp16", "Allow fp16", arguments.options.precision == "fp16" ? 1 : 0);
  echo("graph", "Graph", arguments.model);
  echo("enable_op_profiling", "Enable op profiling", job.profile ? 1 : 0);
  echo("num_threads", "#threads used for CPU inference", arguments.options.threads);
}

std::vector<Tensor> make_tflite_inputs(const Engine& engine, const TfLiteJob& job) {
  std::vector<Tensor> inputs = made_up_inputs(engine);
  for (const ValueRange& range : job.ranges) {
    Tensor& input = inputs.at(range.input);
    const Tensor numbers(DType::i64, input.shape());
    std::minstd_rand generator;
    std::uniform_int_distribution<std::int64_t> draw(range.low, range.high);
    std::ranges::generate(numbers.values<std::int64_t>(), [&] { return draw(generator); });
    input = convert(numbers, input.dtype());
  }
  for (const ValueFile& file : job.files) {
    inputs.at(file.input) = read_raw(file.path, engine.inputs().at(file.input).name, inputs.at(file.input));
  }
  return inputs;
}

/// `log` is null for a pass without the layers' times.
Series run_tflite_pass(Harness& harness, const Repetition& rule, LayerLog* log) {
  say(fmt::format(
      "Running benchmark for at least {} iterations and at least {:g} seconds but terminate if exceeding "
      "{:g} seconds.",
      rule.least_runs, rule.least_seconds, rule.most_seconds));
  Series series = log != nullptr ? harness.repeat(rule, *log) : harness.repeat(rule);
  say(format_microsecond_counts(series.latencies()) + '\n');
  return series;
}

void report_memory(const MemoryUse& at_start, const MemoryUse& after_load) {
  const MemoryUse at_end = memory_use();
  const auto growth = [&](std::size_t bytes) {
    return (static_cast<double>(bytes) - static_cast<double>(at_start.resident)) / (1 << 20);
  };
  say("Note: as the benchmark tool itself affects memory footprint, the following is only APPROXIMATE to the "
      "actual memory footprint of the model at runtime. Take the information at your discretion.");
  say(fmt::format("Peak memory footprint (MB): init={:g} overall={:g}", growth(after_load.peak),
                  growth(at_end.peak)));
  say(fmt::format("Memory footprint delta from the start of the tool (MB): init={:g} overall={:g}",
                  growth(after_load.resident), growth(at_end.resident)));
}

void report_tflite_profile(const TfLiteJob& job, double load_seconds, const LayerLog& log) {
  const TimedLayer loading = {
      .layer = {.name = "Load/0", .type = "Load"}, .mean = load_seconds, .first = load_seconds, .calls = 1};
  std::vector<TimedLayer> layers = log.layers();
  for (std::size_t index = 0; index < layers.size(); ++index) {
    // The bracket also keeps a spreadsheet from taking a name for a formula.
    layers[index].layer.name = fmt::format("[{}]:{}", layers[index].layer.name, index);
  }
  const std::string text = "Profiling Info for Benchmark Initialization:\n" +
                           format_node_tables({&loading, 1}, {&load_seconds, 1}, job.tables) +
                           "Operator-wise Profiling Info for Regular Benchmark Runs:\n" +
                           format_node_tables(layers, log.totals(), job.tables);
  if (job.profile_file.empty()) {
    fmt::print("{}", text);
  } else {
    write_text(job.profile_file, text);
  }
}

}  // namespace

void benchmark_as_tflite(Flags& flags, Arguments& arguments) {
  const MemoryUse at_start = memory_use();
  const TfLiteJob job = read_tflite_job(flags, arguments);
  say("STARTING!");
  echo_parameters(flags, arguments, job);
  report_unheeded(flags, "TFLite");

  const Stopwatch stopwatch;
  const Engine engine = load(arguments);
  const double load_seconds = stopwatch.seconds();
  const MemoryUse after_load = memory_use();
  say(fmt::format("Loaded model {}", arguments.model));
  say(fmt::format("Strop runs on {}.", describe_device(engine)));
  fmt::print("{}", format_precision(engine.precision_report()));
  say(fmt::format("The input model file size (MB): {:g}",
                  static_cast<double>(std::filesystem::file_size(arguments.model)) / 1e6));
  say(fmt::format("Initialized session in {:g}ms.", load_seconds * 1e3));
  if (job.dry_run) {
    return;
  }

  Harness harness(engine, make_tflite_inputs(engine, job));
  LayerLog log;
  const Series warm_up = run_tflite_pass(harness, job.warm_up, nullptr);
  const Series timed = run_tflite_pass(harness, job.timed, job.profile ? &log : nullptr);
  const RunTime& first = (warm_up.runs.empty() ? timed : warm_up).runs.front();
  say(fmt::format(
      "Inference timings in us: Init: {:.0f}, First inference: {:.0f}, Warmup (avg): {:g}, Inference (avg): "
      "{:g}",
      load_seconds * 1e6, first.seconds() * 1e6, mean_microseconds(warm_up), mean_microseconds(timed)));
  report_memory(at_start, after_load);
  if (job.profile) {
    report_tflite_profile(job, load_seconds, log);
  }
  if (!job.outputs_file.empty()) {
    write_raw(job.outputs_file, harness.outputs());
  }
}

}  // namespace strop::cli
