// TensorRT's trtexec. Its lines keep their words, "GPU" included, since scripts look for them.

#include <algorithm>
#include <array>
#include <cstdio>
#include <ctime>

#include "base/error.h"
#include "base/stopwatch.h"
#include "cli/console.h"
#include "cli/destinations.h"
#include "cli/dialects.h"
#include "cli/loading.h"
#include "cli/trtexec_flags.h"
#include "engine/container.h"
#include "engine/network.h"
#include "engine/version.h"
#include "measure/made_up.h"
#include "report/precision.h"
#include "report/table.h"
#include "report/text.h"
#include "report/trtexec.h"

namespace strop::cli {
namespace {

/// Writes lines as one of the two generations does.
struct TrtexecConsole {
  bool as_version_5 = false;
  std::string command_line;

  void banner(std::string_view state) const {
    const std::string release = as_version_5 ? "" : fmt::format(" [Strop v{}]", version());
    say(fmt::format("&&&& {} Strop.trtexec{} # {}", state, release, command_line));
  }

  /// The text may be several lines.
  void log(char level, std::string_view text) const {
    std::array<char, 32> stamp = {};
    if (!as_version_5) {
      const std::time_t now = std::time(nullptr);
      std::strftime(stamp.data(), stamp.size(), "[%m/%d/%Y-%H:%M:%S] ", std::localtime(&now));
    }
    text.remove_suffix(text.ends_with('\n') ? 1 : 0);
    for (const std::string_view line : split(text, '\n')) {
      fmt::print(level == 'I' ? stdout : stderr, "{}[{}] {}\n", stamp.data(), level,
                 printable_lines(std::string(line)));
    }
    std::fflush(stdout);
  }

  void info(std::string_view text) const { log('I', text); }
  void warn(std::string_view text) const { log('W', text); }
};

class Trtexec {
 public:
  Trtexec(TrtexecJob job, const TrtexecConsole& console)
      : job_(std::move(job)), console_(console), engine_(build()) {}

  void run() {
    if (!job_.skip_inference) {
      infer();
    }
    // After the runs, which plan for sizes that were left open.
    if (job_.dump_layers) {
      console_.info("Layer Information:\n" + format_layers(engine_.network().layers()));
    }
    if (!job_.export_layers.empty()) {
      write_text(job_.export_layers, trtexec::layers_json(engine_));
    }
  }

 private:
  void check(const Paths& destinations) const {
    Paths read;
    for (const std::vector<InputFile>* files : {&job_.inputs, &job_.references}) {
      for (const InputFile& file : *files) {
        read.emplace_back(file.path);
      }
    }
    check_destinations(job_.arguments, destinations, read);
  }

  Engine build() const {
    check({job_.save_engine, job_.export_times, job_.export_profile, job_.export_output, job_.export_layers});
    const Stopwatch stopwatch;
    Engine engine = load(job_.arguments);
    console_.info(fmt::format("Engine {} in {:g} sec.",
                              is_engine_file(job_.arguments.model) ? "deserialized" : "built",
                              stopwatch.seconds()));
    console_.info(fmt::format("Strop runs on {}.", describe_device(engine)));
    if (const std::string precision = format_precision(engine.precision_report()); !precision.empty()) {
      console_.info(precision);
    }
    if (!job_.save_engine.empty()) {
      engine.save(job_.save_engine);
    }
    return engine;
  }

  /// Open sizes become 1, as in the original.
  Shape shape_to_run(const TensorInfo& input) const {
    if (input.range) {
      const auto given = job_.shapes_in_ranges.find(input.name);
      return given == job_.shapes_in_ranges.end() ? input.range->opt : given->second;
    }
    require(input.shape.has_value(), "input '{}' has no shape; give it with --shapes or --uffInput",
            input.name);
    Shape shape = input.shape.value_or(Shape());
    if (job_.batch && !shape.empty() && shape.front() == kAnySize) {
      shape.front() = *job_.batch;
    }
    if (std::ranges::count(shape, kAnySize) > 0) {
      std::ranges::replace(shape, kAnySize, 1);
      console_.warn(
          fmt::format("Dynamic dimensions required for input: {}, but no shapes were provided. "
                      "Automatically overriding shape to: {}",
                      input.name, to_string(shape)));
    }
    return shape;
  }

  std::vector<Tensor> make_inputs() const {
    std::vector<Tensor> inputs;
    for (const TensorInfo& input : engine_.inputs()) {
      const Shape shape = shape_to_run(input);
      if (job_.batch && !shape.empty() && shape.front() != *job_.batch) {
        console_.warn(fmt::format("--batch does not apply to {}, whose shape is fixed as {}.", input.name,
                                  to_string(shape)));
      }
      inputs.push_back(made_up_input({.name = input.name, .dtype = input.dtype, .shape = shape}));
    }
    for (const InputFile& file : job_.inputs) {
      Tensor& input = inputs[engine_.network().ports().input_index(file.name)];
      input = read_raw(file.path, file.name, input);
    }
    return inputs;
  }

  void infer() const {
    const std::vector<Tensor> inputs = make_inputs();
    Harness harness(engine_, inputs, job_.streams);
    const Series series = job_.in_rounds ? run_rounds(harness) : run_series(harness, inputs);
    if (!job_.export_times.empty()) {
      write_text(job_.export_times, trtexec::times_json(series));
    }
    if (job_.dump_output) {
      console_.info(trtexec::format_outputs(engine_.outputs(), harness.outputs()));
    }
    if (!job_.export_output.empty()) {
      write_text(job_.export_output, trtexec::outputs_json(engine_.outputs(), harness.outputs()));
    }
    if (job_.dump_raw) {
      dump_raw(engine_.inputs(), inputs, "input");
      dump_raw(engine_.outputs(), harness.outputs(), "output");
    }
    for (const InputFile& reference : job_.references) {
      check_accuracy(reference, harness.outputs());
    }
    if (job_.dump_profile || !job_.export_profile.empty()) {
      run_profile(harness);
    }
  }

  Series run_rounds(Harness& harness) const {
    Series all;
    LayerLog log;
    for (std::int64_t round = 0; round < job_.rounds; ++round) {
      log.forget_runs();
      const Series series =
          job_.layers_in_rounds ? harness.repeat(job_.timed, log) : harness.repeat(job_.timed);
      if (job_.layers_in_rounds) {
        fmt::print("{}", trtexec::format_round_layers(log.layers()));
      }
      console_.info(trtexec::format_round(series, job_.percentiles.front()));
      all.append(series);
    }
    return all;
  }

  Series run_series(Harness& harness, std::span<const Tensor> inputs) const {
    console_.info("Starting inference");
    const Series warm_up = harness.repeat(job_.warm_up);
    if (job_.endless) {
      console_.warn("With --duration=-1, inference goes on until it is stopped.");
      for (;;) {
        harness.repeat(job_.timed);
      }
    }
    Series series = harness.repeat(job_.timed);
    console_.info(
        fmt::format("Warmup completed {} queries over {:g} ms", warm_up.runs.size(), warm_up.seconds * 1e3));
    console_.info(trtexec::format_performance(series, job_.average_runs, job_.percentiles,
                                              time_on_device(engine_, inputs)));

    constexpr double kMostVariation = 0.025;
    const Statistics latency = summarize(series.latencies());
    if (latency.deviation > kMostVariation * latency.mean) {
      console_.warn(fmt::format("* GPU compute time is unstable, with coefficient of variance = {:g}%.",
                                100 * latency.deviation / latency.mean));
    }
    return series;
  }

  void run_profile(Harness& harness) const {
    LayerLog log;
    harness.repeat(job_.timed, log);
    if (job_.dump_profile) {
      console_.info(trtexec::format_profile(log));
    }
    if (!job_.export_profile.empty()) {
      write_text(job_.export_profile, trtexec::profile_json(log));
    }
  }

  void dump_raw(std::span<const TensorInfo> ports, std::span<const Tensor> tensors,
                std::string_view role) const {
    for (std::size_t index = 0; index < ports.size(); ++index) {
      std::string sizes = to_string(tensors[index].shape());
      std::ranges::replace(sizes, 'x', '.');
      std::string name = printable(ports[index].name);
      std::ranges::replace(name, '/', '_');  // a model must not choose the folder
      const std::string path =
          fmt::format("{}.{}.{}.{}.raw", name, role, sizes, trtexec::type_name(tensors[index].dtype()));
      check({path});
      write_raw(path, tensors.subspan(index, 1));
    }
  }

  void check_accuracy(const InputFile& reference, const std::vector<Tensor>& results) const {
    const std::vector<TensorInfo>& outputs = engine_.outputs();
    const auto found = std::ranges::find(outputs, reference.name, &TensorInfo::name);
    require(found != outputs.end(), "there is no output '{}'\n{}", reference.name, format_summary(engine_));
    const Tensor& result = results[found - outputs.begin()];
    const double loss = job_.accuracy.between(result, read_raw(reference.path, reference.name, result));
    console_.info(fmt::format("Accuracy loss of {} ({}): {:g}", reference.name, job_.accuracy.name, loss));
    if (job_.accuracy_threshold) {
      require(loss <= *job_.accuracy_threshold, "the loss of output '{}' is over the threshold of {}",
              reference.name, *job_.accuracy_threshold);
    }
  }

  TrtexecJob job_;
  const TrtexecConsole& console_;
  Engine engine_;
};

/// Decided before the flags are parsed, since even a wrong line gets its banners.
bool wants_version_5(std::span<const std::string> words) {
  const auto has = [&](std::string_view start) {
    return std::ranges::any_of(words, [&](const std::string& word) { return word.starts_with(start); });
  };
  return has("--report=") ? has("--report=5") : has("--uff=");
}

void run_trtexec(std::span<const std::string> words, const TrtexecConsole& console) {
  Flags flags(trtexec_dialect(), words);
  if (const std::string report = flags.text("report", "10"); report != "5" && report != "10") {
    throw UsageError(fmt::format("--report takes 5 or 10, not '{}'", report));
  }
  TrtexecJob job = read_trtexec_flags(flags, console.as_version_5);
  for (const Flags::Given& flag : flags.given()) {
    if (flag.value && flag.heeded) {
      console.info(fmt::format("{}: {}", flag.name, *flag.value));
    }
  }
  for (const std::string& warning : job.warnings) {
    console.warn(warning);
  }
  Trtexec(std::move(job), console).run();
}

}  // namespace

int trtexec_main(std::span<const std::string> words) {
  if (asks_for_help(words)) {
    fmt::print("{}", help_of(trtexec_dialect()));
    return 0;
  }
  TrtexecConsole console = {wants_version_5(words), "trtexec"};
  for (const std::string& word : words) {
    console.command_line += ' ' + word;
  }
  console.banner("RUNNING");
  try {
    run_trtexec(words, console);
  } catch (const std::exception& error) {
    console.log('E', error.what());
    console.banner("FAILED");
    return exit_status_of(error);
  }
  console.banner("PASSED");
  return 0;
}

}  // namespace strop::cli
