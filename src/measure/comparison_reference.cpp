// The references that measure/comparison.h declares.

#include <utility>

#include "base/error.h"
#include "engine/container.h"
#include "measure/comparison.h"
#include "media/npy.h"

namespace strop {
namespace {

std::string describe_network(const Network& network) {
  return fmt::format("{} in {} on {}", network.origin().name, network.precision().report.precision,
                     network.target().device);
}

/// The same part of a model, with nothing said of precision.
Options plain_options(const Options& options) {
  return {.shapes = options.shapes,
          .ranges = options.ranges,
          .outputs = options.outputs,
          .signature = options.signature,
          .threads = options.threads,
          .device = options.device,
          .tune = false,
          .cache = false,
          .plugins = options.plugins,
          .linked_plugins = options.linked_plugins};
}

Reference read_folder(const std::filesystem::path& folder, const std::vector<TensorInfo>& outputs) {
  Reference reference = {.description = "the arrays in " + folder.string()};
  for (const std::filesystem::directory_entry& file : std::filesystem::directory_iterator(folder)) {
    for (std::size_t index = 0; index < outputs.size(); ++index) {
      const std::string& name = outputs[index].name;
      const std::string file_name = file.path().filename().string();
      if (file_name == name + ".npy") {
        reference.results[name] = read_npy(file.path());
      } else if (file_name == fmt::format("output_{}.npy", index) &&
                 std::ranges::count(outputs, file.path().stem().string(), &TensorInfo::name) == 0) {
        reference.results.try_emplace(name, read_npy(file.path()));
      }
    }
  }
  for (std::size_t index = 0; index < outputs.size(); ++index) {
    require(reference.results.contains(outputs[index].name), "{} has neither output_{}.npy nor {}.npy",
            folder.string(), index, outputs[index].name);
  }
  return reference;
}

}  // namespace

Reference reference_to(const Engine& engine) {
  return {describe_network(engine.network()), {std::make_shared<Engine>(engine), &engine.network()}};
}

Reference fp32_reference(const Engine& engine) {
  const Network& network = engine.network();
  Blueprint blueprint = network.blueprint();
  require(!blueprint.precision.request.needs_ranges(),
          "an int8 engine does not hold its float weights; compare it against its model");
  blueprint.check_unread();
  blueprint.store = {};
  blueprint.precision = {.request = {.guard = false}, .policy = {.general = {.plain_sums = true}}};
  auto exact = std::make_shared<const Network>(std::move(blueprint), network.device(),
                                               BackendOptions{.threads = network.target().threads});
  return {"fp32 with plain sums", std::move(exact)};
}

Reference find_reference(const std::string& against, const Engine& engine, const std::filesystem::path& model,
                         const Options& options) {
  if (against == "fp32") {
    const bool needs_model =
        engine.network().precision().request.needs_ranges() && !model.empty() && !is_engine_file(model);
    return fp32_reference(needs_model ? Engine::load(model, plain_options(options)) : engine);
  }
  if (against == "cpu" || against == "cuda" || against.starts_with("cuda:")) {
    require(!model.empty(), "load the model on {} to compare an engine with it", against);
    Options elsewhere = options;
    elsewhere.device = against;
    return reference_to(Engine::load(model, elsewhere));
  }
  const std::filesystem::path path = against;
  if (std::filesystem::is_directory(path)) {
    return read_folder(path, engine.outputs());
  }
  if (path.extension() == ".npy") {
    require(engine.outputs().size() == 1, "say which output {} is, as NAME=FILE", against);
    return {.description = against, .results = {{engine.outputs().front().name, read_npy(path)}}};
  }
  return reference_to(Engine::load(path, plain_options(options)));
}

}  // namespace strop
