#include "cli/commands.h"

#include <unistd.h>

#include <cstdio>
#include <filesystem>
#include <optional>
#include <ostream>

#include "base/error.h"
#include "base/file.h"
#include "base/stopwatch.h"
#include "base/units.h"
#include "engine/cache.h"
#include "engine/container.h"
#include "engine/network.h"
#include "import/catalogue.h"
#include "media/npy.h"
#include "report/json.h"
#include "report/text.h"

namespace strop::cli {
namespace {

/// Draws on one line of a terminal, and leaves it clean.
class ProgressBar {
 public:
  ProgressBar() = default;
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() { clear(); }

  void draw(double share) {
    constexpr int kWidth = 40;
    const std::string done(static_cast<std::size_t>(share * kWidth), '#');
    fmt::print(stderr, "\rTuning [{:<{}}] {:3.0f}%", done, kWidth, share * 100);
    drawn_ = true;
  }

  void clear() {
    if (drawn_) {
      std::fputs("\r\033[K", stderr);
    }
    drawn_ = false;
  }

 private:
  bool drawn_ = false;
};

Engine load(const Arguments& arguments) {
  Options options = arguments.options;
  for (const std::string& shape : arguments.shapes) {
    add_shape(shape, options);
  }
  ProgressBar bar;
  options.warn = [&](std::string_view message) {
    bar.clear();
    fmt::print(stderr, "strop: warning: {}\n", message);
  };
  if (arguments.verbose) {
    options.log = [](std::string_view line) { fmt::print(stderr, "{}\n", line); };
  } else if (isatty(STDERR_FILENO) != 0) {
    options.progress = [&](double share) { bar.draw(share); };
  }
  return Engine::load(arguments.model, options);
}

/// With --verbose, ends the story of the build with the layers.
Engine load_and_tell(const Arguments& arguments) {
  Engine engine = load(arguments);
  if (arguments.verbose) {
    fmt::print(stderr, "{}", format_layers(engine.network().layers()));
  }
  return engine;
}

/// Fails if writing to `destination` would replace a file that the command reads.
void protect_inputs(const Arguments& arguments, const std::filesystem::path& destination) {
  std::vector<std::string> paths = {arguments.model};
  for (const std::string& input : arguments.inputs) {
    paths.push_back(parse_input(input).path);
  }
  for (const std::string& path : paths) {
    std::error_code ignored;
    require(!std::filesystem::equivalent(path, destination, ignored),
            "{} is an input of this command; write somewhere else", destination.string());
  }
}

struct Inputs {
  std::vector<Tensor> tensors;
  std::string made_up;  ///< the names of those that no file gave
};

Inputs gather_inputs(const Arguments& arguments, const Ports& ports) {
  std::vector<std::optional<Tensor>> given(ports.inputs.size());
  for (const std::string& text : arguments.inputs) {
    const InputFile file = parse_input(text);
    if (file.name.empty() && given.size() != 1) {
      ports.refuse(fmt::format("say which input {} is, with --input NAME=FILE", file.path));
    }
    const std::size_t index = file.name.empty() ? 0 : ports.input_index(file.name);
    if (given[index]) {
      throw UsageError(fmt::format("input '{}' is given twice", ports.inputs[index].name));
    }
    given[index] = read_npy(file.path);
  }
  Inputs inputs;
  for (std::size_t index = 0; index < given.size(); ++index) {
    if (!given[index]) {
      inputs.made_up += (inputs.made_up.empty() ? "" : ", ") + ports.inputs[index].name;
    }
    inputs.tensors.push_back(given[index] ? *given[index] : made_up_input(ports.inputs[index]));
  }
  return inputs;
}

void save_results(const Arguments& arguments, const std::vector<Tensor>& results) {
  const std::filesystem::path folder = arguments.destination;
  const auto path_of = [&](std::size_t index) { return folder / fmt::format("output_{}.npy", index); };
  for (std::size_t index = 0; index < results.size(); ++index) {
    protect_inputs(arguments, path_of(index));
  }
  std::filesystem::create_directories(folder);
  for (std::size_t index = 0; index < results.size(); ++index) {
    write_npy(path_of(index), results[index]);
  }
}

}  // namespace

void run(const Arguments& arguments) {
  const Engine engine = load_and_tell(arguments);
  const Ports& ports = engine.network().ports();
  const Inputs inputs = gather_inputs(arguments, ports);
  if (!inputs.made_up.empty()) {
    if (!arguments.inputs.empty()) {
      ports.refuse(fmt::format("there is no --input for {}", inputs.made_up));
    }
    fmt::print(stderr, "strop: warning: with no --input, the values of {} are made up\n", inputs.made_up);
  }

  const std::vector<Tensor> results = engine.run(inputs.tensors);
  fmt::print("{}", format_results(engine.outputs(), results));
  if (!arguments.destination.empty()) {
    save_results(arguments, results);
  }
}

void build(const Arguments& arguments) {
  protect_inputs(arguments, arguments.destination);
  require_replaceable_by_engine(arguments.destination);
  const Stopwatch stopwatch;
  const Engine engine = load_and_tell(arguments);
  engine.save(arguments.destination);
  fmt::print("{}Wrote {} in {}\n", format_summary(engine), arguments.destination,
             format_seconds(stopwatch.seconds()));
}

void bench(const Arguments& arguments) {
  protect_inputs(arguments, arguments.destination);
  const Stopwatch stopwatch;
  const Engine engine = load_and_tell(arguments);
  const double load_seconds = stopwatch.seconds();

  const Inputs inputs = gather_inputs(arguments, engine.network().ports());
  Benchmark result = benchmark(engine, inputs.tensors, arguments.benchmark);
  result.load = load_seconds;

  if (arguments.destination == "-") {
    fmt::print("{}", to_json(result));
    return;
  }
  fmt::print("{}", format_summary(engine));
  if (!inputs.made_up.empty()) {
    fmt::print("The values of {} are made up.\n", inputs.made_up);
  }
  fmt::print("{}", format_benchmark(result));
  if (!arguments.destination.empty()) {
    write_file(arguments.destination, [&](std::ostream& out) { out << to_json(result); });
  }
}

void inspect(const Arguments& arguments) {
  const Engine engine = load(arguments);
  fmt::print("{}{}", format_summary(engine), format_layers(engine.network().layers()));
}

void list_operators() {
  fmt::print("{}", operator_catalogue());
}

void list_cache() {
  fmt::print("{}", format_cache(Cache::of_user()));
}

void clear_cache() {
  const Cache cache = Cache::of_user();
  fmt::print("Removed {} from {}\n", format_bytes(cache.clear()), cache.folder().string());
}

}  // namespace strop::cli
