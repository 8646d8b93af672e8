#include "cli/commands.h"

#include <cstdio>
#include <filesystem>

#include "base/error.h"
#include "base/stopwatch.h"
#include "base/units.h"
#include "cli/loading.h"
#include "engine/cache.h"
#include "engine/container.h"
#include "engine/network.h"
#include "import/catalogue.h"
#include "media/npy.h"
#include "report/text.h"

namespace strop::cli {
namespace {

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
