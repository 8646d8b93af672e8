#include "cli/loading.h"

#include <unistd.h>

#include <cstdio>

#include "base/error.h"
#include "cli/console.h"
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
    warn(message);
  };
  if (arguments.verbose) {
    options.log = [](std::string_view line) { tell(std::string(line)); };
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
    fmt::print(stderr, "{}", format_precision(engine.precision_report()));
  }
}

}  // namespace strop::cli
