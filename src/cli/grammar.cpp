#include "cli/grammar.h"

#include <fmt/core.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <cstdio>
#include <filesystem>

#include "classify/scores.h"
#include "cli/commands.h"
#include "cli/dialects.h"
#include "cli/flags.h"
#include "engine/version.h"

namespace strop::cli {
namespace {

/// Accepts finite numbers from `least` up.
CLI::Validator at_least(int least) {
  const auto check = [least](const std::string& text) {
    const double number = std::strtod(text.c_str(), nullptr);
    return std::isfinite(number) && number >= least ? "" : fmt::format("{} is not at least {}", text, least);
  };
  return {check, ""};
}

void add_model_options(CLI::App& command, Arguments& arguments) {
  Options& options = arguments.options;
  command.add_option("MODEL", arguments.model, "An ONNX, TFLite, GraphDef, UFF or engine file")
      ->type_name("")
      ->required();
  command
      .add_option("--shape", arguments.shapes,
                  "Set an input's shape (? is open), or its range as MIN:OPT:MAX")
      ->type_name("NAME=SHAPE")
      ->allow_extra_args(false);
  command.add_option("--output", options.outputs, "Compute this tensor instead of the model's outputs")
      ->type_name("NAME")
      ->allow_extra_args(false);
  command.add_option("--signature", options.signature, "Use this signature of a TFLite model")
      ->type_name("NAME");
  command.add_option("--plugin", options.plugins, "Take custom operators from this library")
      ->type_name("FILE")
      ->allow_extra_args(false);
  command.add_option("--threads", options.threads, "Use at most this many threads (default: every core)")
      ->type_name("N")
      ->check(at_least(0));
  command.add_option("--device", options.device, "Run on this device")->type_name("cpu|cuda[:N]");
  command.add_option("--seed", options.seed, "Make random operators repeat their sequence")->type_name("N");
  command.add_flag("-v,--verbose", arguments.verbose, "Log each step of the build");
}

CLI::Option* add_path_option(CLI::App& command, const char* name, std::filesystem::path& path,
                             const char* help) {
  const auto set = [&path](const std::string& text) { path = text; };
  return command.add_option_function<std::string>(name, set, help)->type_name("FILE");
}

void add_precision_options(CLI::App& command, Arguments& arguments) {
  Options& options = arguments.options;
  command.option_defaults()->group("Precision");
  command
      .add_option("--precision", options.precision,
                  "Permit tf32, bf16, fp16, int8, a pair such as int8+fp16, or fastest")
      ->type_name("P");
  command.add_flag("--strict", options.strict_precision, "Use it even where fp32 is quicker");
  command
      .add_option("--layer-precision", arguments.layer_precisions,
                  "Force a precision on a node's layers; a name may have one *")
      ->type_name("NAME=P")
      ->allow_extra_args(false);
  command
      .add_option("--guard", options.guard, "Check the build against fp32 and correct it (default), or not")
      ->type_name("on|off");
  command.add_option("--tolerance", options.tolerance, "Allow each output this relative error")
      ->type_name("X");
  add_path_option(command, "--samples", options.sample_path,
                  "Check and calibrate on these pictures, .npy or .npz files")
      ->type_name("FOLDER");
  command.add_option("--calib-method", options.calibration_method, "Choose int8's ranges in this way")
      ->type_name("minmax|percentile|entropy|mse");
  add_path_option(command, "--calib", options.calibration,
                  "Read int8's ranges: Strop's, or TensorRT's cache");
  add_path_option(command, "--save-calib", options.save_calibration, "Write int8's ranges");
  command.option_defaults()->group("Options");
}

void add_tuning_options(CLI::App& command, Options& options) {
  command.add_option("--tune", options.tune, "Time the tactics (default), or choose by estimate alone")
      ->type_name("on|off");
  command.add_option("--tune-budget", options.tune_budget, "Spend at most this long on timing")
      ->type_name("SECONDS")
      ->check(at_least(0));
  command
      .add_option("--workspace", options.workspace_limit, "Limit each layer's scratch memory, as in 16MiB")
      ->type_name("SIZE")
      ->transform(CLI::AsSizeValue(true).description(""));
  add_path_option(command, "--timing-cache", options.timing_cache, "Read and update this file of timings");
  const auto disable_cache = [&options] { options.cache = false; };
  command.add_flag_callback("--no-cache", disable_cache, "Neither read nor write the cache folder");
}

CLI::Option* add_entry_option(CLI::App& command, Metadata& metadata, const std::string& name,
                              const char* help) {
  const auto set = [&metadata, name](const std::string& text) { metadata[name] = text; };
  return command.add_option_function<std::string>("--" + name, set, help);
}

void add_recipe_options(CLI::App& command, Arguments& arguments) {
  for (const RecipeOption& option : recipe_options()) {
    add_entry_option(command, arguments.recipe, option.name, option.help)
        ->type_name(option.form)
        ->group("Pictures");
  }
}

void add_class_options(CLI::App& command, Arguments& arguments) {
  command.add_option("--labels", arguments.labels, "Name the classes, one to a line")->type_name("FILE");
  add_entry_option(command, arguments.options.metadata, kScoresEntry,
                   "Say whether the output needs a softmax (default: by its last operator)")
      ->type_name("logits|probabilities")
      ->check(CLI::IsMember({"logits", "probabilities"}).description(""));
}

void add_rate_option(CLI::App& command, Arguments& arguments) {
  add_entry_option(command, arguments.options.metadata, kSampleRateEntry,
                   "The sample rate that the model expects")
      ->type_name("HZ")
      ->check(CLI::Range(1, 1'000'000).description(""))
      ->group("Sound");
}

void add_input_option(CLI::App& command, Arguments& arguments) {
  command
      .add_option("--input", arguments.inputs,
                  "Give an input: a .npy, picture, sound or raw file, numbers, zeros or noise")
      ->type_name("NAME=VALUE")
      ->allow_extra_args(false);
  add_recipe_options(command, arguments);
  add_rate_option(command, arguments);
  command.add_flag("--convert", arguments.convert_sound, "Resample and mix sound to suit the model")
      ->group("Sound");
}

struct ModelCommand {
  const char* name;
  const char* description;
  const char* examples;
  void (*action)(const Arguments&);
};

CLI::App& add_command(CLI::App& app, Arguments& arguments, const ModelCommand& about) {
  CLI::App& command = *app.add_subcommand(about.name, about.description);
  command.footer(fmt::format("Examples:\n{}", about.examples));
  command.callback([&arguments, action = about.action] { action(arguments); });
  add_model_options(command, arguments);
  add_tuning_options(command, arguments.options);
  add_precision_options(command, arguments);
  return command;
}

void add_run(CLI::App& app, Arguments& arguments) {
  CLI::App& command =
      add_command(app, arguments,
                  {"run", "Run a model once and show its outputs",
                   "  strop run model.onnx --input image=cat.npy --save results\n"
                   "  strop run frozen.pb --input x=x.npy --output conv3/Relu\n"
                   "  strop run face.uff --input img=face.jpg --recipe unit --input yaw=30.5\n"
                   "  strop run segan.tflite --input noisy.wav --sample-rate 16000 --save clean",
                   run});
  add_input_option(command, arguments);
  command.add_option("--save", arguments.destination, "Write DIR/output_0.npy and so on")->type_name("DIR");
}

void add_build(CLI::App& app, Arguments& arguments) {
  CLI::App& command =
      add_command(app, arguments,
                  {"build", "Tune a model for this machine and save the engine",
                   "  strop build model.onnx -o model.engine\n"
                   "  strop build bert.onnx --shape ids=1x1:1x128:8x512 -o bert.engine\n"
                   "  strop build net.onnx --recipe imagenet --labels labels.txt -o net.engine",
                   build});
  command.add_option("-o", arguments.destination, "Write the engine here")->type_name("FILE")->required();
  add_class_options(command, arguments);
  add_recipe_options(command, arguments);
  add_rate_option(command, arguments);
}

void add_classify(CLI::App& app, Arguments& arguments) {
  CLI::App& command =
      add_command(app, arguments,
                  {"classify", "Name what pictures show",
                   "  strop classify resnet18.onnx cat.jpg --recipe imagenet --labels labels.txt\n"
                   "  strop classify net.pb cat.png --channels bgr --mean 104,117,123\n"
                   "  strop classify net.engine photos/ --top-k 1 --threshold 0.5 --json -",
                   classify});
  command.add_option("PICTURE", arguments.pictures, "JPEG, PNG or PPM files, or folders of them")
      ->type_name("")
      ->required();
  add_class_options(command, arguments);
  command.add_option("--top-k", arguments.cutoff.top_k, "Show this many classes; 0 is all (default: 5)")
      ->type_name("N")
      ->check(at_least(0));
  command
      .add_option("--threshold", arguments.cutoff.threshold, "Show only classes of at least this probability")
      ->type_name("P")
      ->check(CLI::Range(0.0, 1.0).description(""));
  command.add_option("--json", arguments.destination, "Write the results as JSON; - is standard output")
      ->type_name("FILE");
  add_recipe_options(command, arguments);
}

void add_timing_options(CLI::App& command, Arguments& arguments) {
  BenchmarkSettings& settings = arguments.benchmark;
  add_input_option(command, arguments);
  command.add_option("--json", arguments.destination, "Write the figures as JSON; - is standard output")
      ->type_name("FILE");
  command.add_option("--duration", settings.seconds, "Time runs for this long (default: 1)")
      ->type_name("SECONDS")
      ->check(at_least(0));
  command.add_option("--runs", settings.runs, "Time exactly this many runs instead")
      ->type_name("N")
      ->check(at_least(1));
  command.add_option("--warm-up", settings.warm_up_seconds, "Run untimed for this long first (default: 0.2)")
      ->type_name("SECONDS")
      ->check(at_least(0));
  CLI::Option* const baseline =
      command.add_option("--baseline", arguments.baseline, "Compare with the JSON of an earlier run")
          ->type_name("FILE");
  command
      .add_option("--max-slowdown", arguments.most_slowdown,
                  "Fail if surely this much slower than the baseline")
      ->type_name("PERCENT")
      ->check(at_least(0))
      ->needs(baseline);
}

void add_bench(CLI::App& app, Arguments& arguments) {
  CLI::App& command = add_command(app, arguments,
                                  {"bench", "Time a model",
                                   "  strop bench model.onnx --shape image=8x3x224x224 --json times.json\n"
                                   "  strop bench model.onnx --baseline times.json --max-slowdown 5\n"
                                   "  strop bench model.tflite --threads 1 --streams 2 --rate 30",
                                   bench});
  add_timing_options(command, arguments);
  command.add_option("--streams", arguments.benchmark.streams, "Run this many callers at once")
      ->type_name("N")
      ->check(at_least(1));
  command.add_option("--rate", arguments.benchmark.rate, "Start this many runs a second in each stream")
      ->type_name("HZ")
      ->check(at_least(0));
}

void add_profile(CLI::App& app, Arguments& arguments) {
  CLI::App& command = add_command(app, arguments,
                                  {"profile", "Show where a model's time goes",
                                   "  strop profile model.onnx --table time --top 20\n"
                                   "  strop profile model.onnx --json before.json --trace trace.json\n"
                                   "  strop profile model.onnx --baseline before.json --html report.html",
                                   profile});
  add_timing_options(command, arguments);
  command.add_option("--trace", arguments.trace, "Write a trace that Perfetto opens")->type_name("FILE");
  command.add_option("--html", arguments.html, "Write a self-contained page")->type_name("FILE");
  command.add_option("--table", arguments.tables.names, "Print only these tables")
      ->type_name("NAME")
      ->check(CLI::IsMember(ProfileTables().names))
      ->delimiter(',')
      ->allow_extra_args(false);
  command.add_option("--top", arguments.tables.top, "Rank this many layers by time and memory (default: 10)")
      ->type_name("N")
      ->check(at_least(1));
}

void add_inspect(CLI::App& app, Arguments& arguments) {
  CLI::App& command = add_command(app, arguments,
                                  {"inspect", "Show a model's inputs, outputs and layers",
                                   "  strop inspect model.uff\n"
                                   "  strop inspect bert.onnx --shape ids=1x128 --tune off",
                                   inspect});
  add_recipe_options(command, arguments);
}

void add_compare(CLI::App& app, Arguments& arguments) {
  CLI::App& command =
      add_command(app, arguments,
                  {"compare", "Measure the error at each output and layer",
                   "  strop compare model.onnx --precision bf16 --samples photos --recipe imagenet\n"
                   "  strop compare model.onnx --device cuda --against cpu --json errors.json\n"
                   "  strop compare net.engine --input x=x.npy --against y=expected.npy --tolerance 1e-3",
                   compare});
  add_input_option(command, arguments);
  command
      .add_option("--against", arguments.against,
                  "fp32 (default), a device, a model or engine, a folder of .npy files, or NAME=FILE.npy")
      ->type_name("REFERENCE")
      ->allow_extra_args(false);
  command.add_option("--json", arguments.destination, "Write the errors as JSON; - is standard output")
      ->type_name("FILE");
}

void add_operators(CLI::App& app) {
  CLI::App& command = *app.add_subcommand("operators", "List the supported operators of each format");
  command.footer("Examples:\n  strop operators | grep -i resize");
  command.callback(list_operators);
}

void add_cache(CLI::App& app) {
  CLI::App& command = *app.add_subcommand("cache", "Show or empty the cache of engines and timings");
  command.footer("Examples:\n  strop cache list\n  STROP_CACHE_DIR=/srv/cache strop cache clear");
  command.require_subcommand(1);
  command.add_subcommand("list", "Show the entries, the most recently used first")->callback(list_cache);
  command.add_subcommand("clear", "Remove Strop's entries, and nothing else")->callback(clear_cache);
}

/// For the first word that the parser had no use for.
std::string explain_unexpected(const CLI::App& app) {
  const std::string word = app.remaining(true).front();
  if (app.get_subcommands().empty()) {
    return fmt::format("'{}' is not a command; `strop --help` lists them", word);
  }
  const CLI::App& command = *app.get_subcommands().front();
  const std::string help = fmt::format("see `strop {} --help`", command.get_name());
  if (!word.starts_with("--")) {
    return fmt::format("{} has no use for '{}'; {}", command.get_name(), word, help);
  }
  std::vector<std::string_view> known;
  for (const CLI::Option* option : command.get_options()) {
    known.insert(known.end(), option->get_lnames().begin(), option->get_lnames().end());
  }
  const std::string name = word.substr(2, word.find('=') - 2);
  return fmt::format("{} has no option --{}, and the nearest is --{}; {}", command.get_name(), name,
                     nearest_name(name, known), help);
}

}  // namespace

int parse_and_run(int count, char** words) {
  Arguments arguments;
  CLI::App app("Strop runs neural networks, tuned for this machine.", "strop");
  app.set_version_flag("--version", fmt::format("strop {}", version()));
  app.get_formatter()->column_width(28);
  app.require_subcommand(0, 1);
  add_run(app, arguments);
  add_build(app, arguments);
  add_bench(app, arguments);
  add_profile(app, arguments);
  add_inspect(app, arguments);
  add_compare(app, arguments);
  add_classify(app, arguments);
  add_operators(app);
  add_cache(app);
  for (const StandIn& tool : kStandIns) {
    app.add_subcommand(tool.name, tool.description);
  }
  try {
    app.parse(count, words);
  } catch (const CLI::ExtrasError&) {
    throw UsageError(explain_unexpected(app));
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kWrongUsage;
  }
  if (app.get_subcommands().empty()) {
    fmt::print(stderr, "{}", app.help());
    return kWrongUsage;
  }
  return 0;
}

}  // namespace strop::cli
