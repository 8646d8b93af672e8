#include "cli/loading.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <fstream>

#include "base/error.h"
#include "base/file.h"
#include "engine/network.h"
#include "media/labels.h"
#include "report/precision.h"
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

/// Whether the start of a file has control characters, as models, their weights and engines do.
bool is_binary_file(const std::filesystem::path& path) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) {
    return false;
  }
  std::string start(std::size_t{1} << 16, ' ');
  std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start));
  return std::ranges::any_of(start, [](unsigned char byte) { return byte < '\t'; });
}

}  // namespace

Options options_of(const Arguments& arguments) {
  Options options = arguments.options;
  for (const std::string& shape : arguments.shapes) {
    add_shape(shape, options);
  }
  for (const std::string& text : arguments.layer_precisions) {
    options.layer_precisions.push_back(parse_layer_precision(text));
  }
  try {
    options.metadata.merge(expand_recipe(arguments.recipe));
  } catch (const Error& error) {
    throw UsageError(error.what());
  }
  if (!arguments.labels.empty()) {
    store_labels(read_labels(arguments.labels), options.metadata);
  }
  return options;
}

Engine load(const Arguments& arguments) {
  Options options = options_of(arguments);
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

Engine load_and_tell(const Arguments& arguments) {
  Engine engine = load(arguments);
  if (arguments.verbose) {
    fmt::print(stderr, "{}", format_layers(engine.network().layers()));
  }
  return engine;
}

void tell_of_fallbacks(const Engine& engine) {
  if (has_fallbacks(engine.precision_report())) {
    fmt::print(stderr, "{}", to_string(engine.precision_report()));
  }
}

void protect_inputs(const Arguments& arguments, const std::filesystem::path& destination,
                    std::vector<std::filesystem::path> others) {
  others.insert(others.end(),
                {arguments.model, arguments.baseline, arguments.labels, arguments.options.timing_cache,
                 arguments.options.calibration, arguments.options.sample_path});
  others.insert(others.end(), arguments.options.plugins.begin(), arguments.options.plugins.end());
  for (const std::string& input : arguments.inputs) {
    others.emplace_back(parse_input(input).path);
  }
  for (const std::filesystem::path& path : others) {
    std::error_code ignored;
    require(!std::filesystem::equivalent(path, destination, ignored),
            "{} is an input of this command; write somewhere else", destination.string());
  }
}

void write_text(const std::filesystem::path& path, std::string_view text) {
  require(!is_binary_file(path),
          "{} exists and is not text, so it is left alone; remove it or choose another name", path.string());
  write_file(path, [&](std::ostream& out) { out << text; });
}

}  // namespace strop::cli
