#include "cli/loading.h"

#include <unistd.h>

#include <cstdio>
#include <optional>
#include <ostream>

#include "base/error.h"
#include "base/file.h"
#include "engine/network.h"
#include "media/npy.h"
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

Engine load_and_tell(const Arguments& arguments) {
  Engine engine = load(arguments);
  if (arguments.verbose) {
    fmt::print(stderr, "{}", format_layers(engine.network().layers()));
  }
  return engine;
}

void protect_inputs(const Arguments& arguments, const std::filesystem::path& destination) {
  std::vector<std::string> paths = {arguments.model, arguments.baseline};
  for (const std::string& input : arguments.inputs) {
    paths.push_back(parse_input(input).path);
  }
  for (const std::string& path : paths) {
    std::error_code ignored;
    require(!std::filesystem::equivalent(path, destination, ignored),
            "{} is an input of this command; write somewhere else", destination.string());
  }
}

void write_text(const std::filesystem::path& path, std::string_view text) {
  write_file(path, [&](std::ostream& out) { out << text; });
}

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

}  // namespace strop::cli
