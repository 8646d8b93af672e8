#include "engine/load.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/hash.h"
#include "base/memory.h"
#include "base/stopwatch.h"
#include "base/units.h"
#include "cpu/backend.h"
#include "engine/cache.h"
#include "engine/devices.h"
#include "engine/engine_file.h"
#include "engine/precision_builder.h"
#include "engine/version.h"
#include "graph/codec.h"
#include "plan/timing_tuner.h"

namespace strop {
namespace {

using NetworkPointer = std::shared_ptr<const Network>;

Target target_of(const Options& options, const Device& device) {
  constexpr int kMostThreads = 1024;
  require(options.threads >= 0 && options.threads <= kMostThreads,
          "threads must be from 1 to {}, or 0 for every core, not {}", kMostThreads, options.threads);
  require(options.tune_budget >= 0, "the tuning budget must be at least 0 seconds, not {}",
          options.tune_budget);
  return {.device = device.name(),
          .threads = options.threads > 0 ? options.threads : cpu::available_threads(),
          .version = std::string(version()),
          .build = std::string(build_id())};
}

/// Whether every plan that the graph will ever need is made while loading.
bool has_one_plan(const Blueprint& blueprint) {
  return blueprint.graph && input_symbols(*blueprint.graph).empty() &&
         !has_dynamic_operator(*blueprint.graph);
}

/// Whether inputs may come that fit the ports but not the graph.
bool may_need_source(const Graph* graph) {
  if (graph == nullptr) {
    return true;
  }
  const std::vector<SymbolId> symbols = input_symbols(*graph);
  return std::set(symbols.begin(), symbols.end()).size() < symbols.size();
}

/// An engine cannot be lowered again, so the options may only narrow what it takes.
void narrow_ports(Ports& ports, const Options& options) {
  for (const auto& [name, range] : options.ranges) {
    const std::size_t index = ports.input_index(name);
    fixed_sizes(range);
    ports.check_shape(index, range.min);
    ports.check_shape(index, range.max);
    ports.inputs[index].range = range;
  }
  for (const auto& [name, shape] : options.shapes) {
    if (std::ranges::count(shape, kAnySize) == 0) {
      const std::size_t index = ports.input_index(name);
      ports.check_shape(index, shape);
      TensorInfo& input = ports.inputs[index];
      input.shape = shape;
      input.size_names.assign(shape.size(), "");
      input.range.reset();
    }
  }
  require(options.outputs.empty() ||
              std::ranges::equal(options.outputs, ports.outputs, {}, {}, &TensorInfo::name),
          "an engine's outputs are chosen when it is built; load its model to choose others");
}

Plugins plugins_of(const Options& options) {
  Plugins plugins;
  for (const strop_plugin* plugin : options.linked_plugins) {
    plugins.add(plugin);
  }
  for (const std::filesystem::path& path : options.plugins) {
    plugins.open(path);
  }
  return plugins;
}

/// Those whose operators the graph has. One that waits for its inputs may need any.
std::vector<std::string> plugins_needed(const Graph* graph, const Plugins& given) {
  if (graph == nullptr) {
    return given.names();
  }
  std::set<std::string> names;
  for (const Node* node : all_nodes(*graph)) {
    if (const auto* custom = node->as<op::Custom>()) {
      names.insert(custom->plugin);
    }
  }
  return {names.begin(), names.end()};
}

/// Whether a blueprint's tactics were chosen, and checked by the guard, for this target.
enum class Planning : std::uint8_t { kept, afresh };

class Loader {
 public:
  /// The path is empty for content from memory.
  Loader(std::filesystem::path path, const Options& options)
      : path_(std::move(path)),
        name_(path_.empty() ? "the model in memory" : path_.string()),
        options_(options),
        plugins_(plugins_of(options)),
        log_(options.log),
        device_(find_device(options.device)),
        here_(target_of(options, device_)),
        precision_(options, device_, here_.threads, [this](const std::string& note) { warn(note); }) {}

  NetworkPointer load(const Bytes& content) {
    return is_engine_content(content.span) ? load_engine(content) : load_model(content);
  }

 private:
  NetworkPointer load_engine(const Bytes& content) {
    return with_context(name_, [&] {
      Blueprint blueprint = read_engine_file(content, here_, plugins_);
      const Target built = std::exchange(blueprint.target, here_);
      const bool fits = built.device == here_.device && built.build == here_.build;
      log_("Opened the engine of {}, tuned for {} threads", blueprint.origin.name, built.threads);
      if (!fits) {
        warn(fmt::format(
            "{} was built for {} by Strop {} ({}), so it is planned again for {} by Strop {} ({}); "
            "saving it again avoids that",
            name_, built.device, built.version, built.build, here_.device, here_.version, here_.build));
      }
      narrow_ports(blueprint.ports, options_);
      add_metadata(blueprint);
      if (fits && !precision_.changes(blueprint.precision)) {
        return assemble(std::move(blueprint), Planning::kept);
      }
      precision_.adapt(blueprint);
      return assemble(std::move(blueprint), Planning::afresh);
    });
  }

  NetworkPointer load_model(const Bytes& content) {
    Source source = {.content = content,
                     .excerpt = {options_.shapes, options_.ranges, options_.outputs, options_.signature},
                     .plugins = plugins_};
    source.model = with_context(name_, [&] { return open_model(source.content, path_); });
    source.external_data = source.model->external_data();
    if (const std::string_view format = source.model->format();
        !options_.signature.empty() && format != "TFLite") {
      warn(fmt::format("{} files have no signatures, so '{}' selects nothing", format, options_.signature));
    }

    // A timing cache that is named must get this model's timings, which a cached engine would not give it.
    // A plug-in may have been rebuilt since its kernels folded an engine's constants.
    const bool may_cache = options_.timing_cache.empty() && plugins_.names().empty();
    const std::optional<std::string> precision_key = precision_.cache_key();
    const Cache* const engines = may_cache && precision_key ? cache() : nullptr;
    const std::filesystem::path entry =
        engines != nullptr ? engines->engine_path(key_of(source, *precision_key)) : "";
    if (is_engine_file(entry)) {
      try {
        return load_cached(entry, source);
      } catch (const Error& error) {
        log_("Not using {}: {}", entry.string(), error.what());
      }
    }

    NetworkPointer network =
        with_context(name_, [&] { return assemble(build(std::move(source)), Planning::afresh); });
    if (engines != nullptr) {
      keep(*network, *engines, entry);
    }
    return network;
  }

  /// All that decides what a build gives.
  std::string key_of(const Source& source, const std::string& precision_key) const {
    PlainEncoder key;
    key.write_all(fingerprint(source.content.text()), source.excerpt, here_, precision_key, options_.tune,
                  options_.tune_budget, options_.workspace_limit);
    for (const Bytes& file : source.external_data) {
      key.write_all(fingerprint(file.text()));
    }
    return fingerprint(key.take_bytes());
  }

  Blueprint build(Source source) {
    const Model& model = *source.model;
    Blueprint blueprint = {.origin = origin_of(model), .target = here_};
    add_metadata(blueprint);
    precision_.lower(source, blueprint);
    blueprint.ports = find_ports(source, blueprint.graph.get());
    blueprint.plugins = plugins_needed(blueprint.graph.get(), plugins_);
    if (may_need_source(blueprint.graph.get())) {
      blueprint.source = std::move(source);
    }
    return blueprint;
  }

  NetworkPointer load_cached(const std::filesystem::path& entry, const Source& source) {
    Blueprint blueprint = read_engine_file(map_file(entry), here_, plugins_);
    blueprint.origin = origin_of(*source.model);
    if (may_need_source(blueprint.graph.get())) {
      blueprint.source = source;
    }
    add_metadata(blueprint);
    if (!has_one_plan(blueprint)) {
      blueprint.check_unread();  // since damage that a run found could no longer be mended
    }
    log_("Taking the engine from {}", entry.string());
    Cache::mark_used(entry);
    return assemble(std::move(blueprint), Planning::kept);
  }

  void keep(const Network& network, const Cache& engines, const std::filesystem::path& entry) const {
    Blueprint blueprint = network.blueprint();
    if (!blueprint.graph || blueprint.is_only_for_timing) {
      return;
    }
    // Whoever finds the entry has the model at hand, and options of their own.
    blueprint.source.reset();
    blueprint.metadata.clear();
    try {
      write_engine_file(entry, blueprint, engines.limit());
      log_("Kept the engine as {}", entry.string());
    } catch (const Error& error) {
      log_("Not keeping the engine: {}", error.what());
    }
    engines.trim();
  }

  void add_metadata(Blueprint& blueprint) const {
    for (const auto& [name, text] : options_.metadata) {
      blueprint.metadata[name] = text;
    }
  }

  NetworkPointer assemble(Blueprint blueprint, Planning planning) {
    CancelScope::check();
    const bool needs_timings = planning == Planning::afresh || !has_one_plan(blueprint);
    TimingCache timings;
    if (needs_timings) {
      use_timings([&](const std::filesystem::path& file) { timings.read(file); });
    }
    const TimingTuner::Settings settings = {.enabled = options_.tune,
                                            .budget = options_.tune_budget,
                                            .workspace_limit = options_.workspace_limit,
                                            .build = here_.build,
                                            .log = log_};
    const auto tuner = std::make_shared<TimingTuner>(settings, std::move(timings));
    std::shared_ptr<Network> network = plan(std::move(blueprint), tuner);
    if (planning == Planning::afresh) {
      Blueprint tuned = network->blueprint();
      if (precision_.guard(tuned)) {
        network.reset();
        network = plan(std::move(tuned), tuner);
      } else {
        network->set_report(std::move(tuned.precision.report));
      }
    }

    const TimingTuner::Tally& tally = tuner->tally();
    if (tally.timed > 0 || (needs_timings && !options_.timing_cache.empty())) {
      use_timings([&](const std::filesystem::path& file) { tuner->cache().update(file); });
    }
    log_("Tactics: {} timed in {}, {} from the timing cache, {} by estimate", tally.timed,
         format_seconds(tally.seconds), tally.cached, tally.estimated);
    log_("Ready after {}", format_seconds(stopwatch_.seconds()));
    return network;
  }

  std::shared_ptr<Network> plan(Blueprint blueprint, const std::shared_ptr<TimingTuner>& tuner) const {
    auto network = std::make_shared<Network>(
        std::move(blueprint), device_, BackendOptions{.threads = here_.threads, .tuner = tuner, .log = log_});
    tuner->on_progress(options_.progress);
    network->prepare();
    tuner->on_progress(nullptr);
    return network;
  }

  /// Calls `use` on the file of timings, if there is one. Only one that the user named may fail the load.
  void use_timings(const std::function<void(const std::filesystem::path&)>& use) {
    if (!options_.tune) {
      return;
    }
    if (!options_.timing_cache.empty()) {
      use(options_.timing_cache);
    } else if (const Cache* folder = cache()) {
      const std::filesystem::path file = folder->timings_path(fingerprint(here_.build + here_.device));
      try {
        Cache::mark_used(file);
        use(file);
      } catch (const Error& error) {
        log_("Discarding the timing cache: {}", error.what());
        std::error_code ignored;
        std::filesystem::remove(file, ignored);
      }
    }
  }

  /// Null where the user's cache is off or unusable.
  const Cache* cache() {
    if (options_.cache && !std::exchange(sought_cache_, true)) {
      try {
        const Cache folder = Cache::of_user();
        folder.open();
        cache_ = folder;
      } catch (const Error& error) {
        log_("Not using the cache: {}", error.what());
      }
    }
    return cache_ ? &*cache_ : nullptr;
  }

  Origin origin_of(const Model& model) const {
    return {std::filesystem::path(name_).filename().string(), model.description()};
  }

  void warn(const std::string& message) const {
    if (options_.warn) {
      options_.warn(message);
    } else {
      log_("{}", message);
    }
  }

  Stopwatch stopwatch_;
  std::filesystem::path path_;
  std::string name_;  ///< for messages
  const Options& options_;
  Plugins plugins_;
  Log log_;
  const Device& device_;
  Target here_;
  PrecisionBuilder precision_;
  bool sought_cache_ = false;
  std::optional<Cache> cache_;
};

}  // namespace

std::shared_ptr<const Network> load_network(const std::filesystem::path& path, const Options& options) {
  Loader loader(path, options);
  return loader.load(is_engine_file(path) ? map_file(path) : read_model_file(path));
}

std::shared_ptr<const Network> load_network(std::span<const std::byte> content, const Options& options) {
  Loader loader({}, options);
  const std::shared_ptr<std::byte> copy = allocate(content.size());
  std::ranges::copy(content, copy.get());
  return loader.load({{copy.get(), content.size()}, copy});
}

}  // namespace strop
