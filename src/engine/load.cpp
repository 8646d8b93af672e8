#include "engine/load.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/hash.h"
#include "base/stopwatch.h"
#include "base/units.h"
#include "cpu/backend.h"
#include "engine/cache.h"
#include "engine/devices.h"
#include "engine/engine_file.h"
#include "engine/version.h"
#include "graph/builder.h"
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

class Loader {
 public:
  Loader(const std::filesystem::path& path, const Options& options)
      : path_(path),
        options_(options),
        log_(options.log),
        device_(find_device(options.device)),
        here_(target_of(options, device_)),
        precision_(read_precision_request(options)) {}

  NetworkPointer load() { return is_engine_file(path_) ? load_engine() : load_model(); }

 private:
  NetworkPointer load_engine() {
    return with_context(path_.string(), [&] {
      Blueprint blueprint = read_engine_file(path_, here_);
      const Target built = std::exchange(blueprint.target, here_);
      const bool fits = built.device == here_.device && built.build == here_.build;
      log_("Opened the engine of {}, tuned for {} threads", blueprint.origin.name, built.threads);
      if (!fits) {
        warn(fmt::format(
            "{} was built for {} by Strop {} ({}), so it is planned again for {} by Strop {} ({}); "
            "saving it again avoids that",
            path_.string(), built.device, built.version, built.build, here_.device, here_.version,
            here_.build));
      }
      narrow_ports(blueprint.ports, options_);
      const bool needs_timings = !fits || !has_one_plan(blueprint);
      return assemble(std::move(blueprint), needs_timings);
    });
  }

  NetworkPointer load_model() {
    Source source = {.content = read_model_file(path_),
                     .excerpt = {options_.shapes, options_.ranges, options_.outputs, options_.signature}};
    source.model = with_context(path_.string(), [&] { return open_model(source.content, path_); });
    source.external_data = source.model->external_data();

    // A timing cache that is named must get this model's timings, which a cached engine would not give it.
    const Cache* const engines = options_.timing_cache.empty() ? cache() : nullptr;
    const std::filesystem::path entry = engines != nullptr ? engines->engine_path(key_of(source)) : "";
    if (is_engine_file(entry)) {
      try {
        return load_cached(entry, source);
      } catch (const Error& error) {
        log_("Not using {}: {}", entry.string(), error.what());
      }
    }

    NetworkPointer network =
        with_context(path_.string(), [&] { return assemble(build(std::move(source)), true); });
    if (engines != nullptr) {
      keep(*network, *engines, entry);
    }
    return network;
  }

  /// All that decides what a build gives.
  std::string key_of(const Source& source) const {
    PlainEncoder key;
    key.write_all(fingerprint(source.content.text()), source.excerpt, here_, precision_, options_.tune,
                  options_.tune_budget, options_.workspace_limit);
    for (const Bytes& file : source.external_data) {
      key.write_all(fingerprint(file.text()));
    }
    return fingerprint(key.take_bytes());
  }

  Blueprint build(Source source) const {
    const Model& model = *source.model;
    Blueprint blueprint = {.origin = origin_of(model), .target = here_};
    try {
      blueprint.graph = lower(model, make_request(model, source.excerpt), log_);
    } catch (const NeedsShapes&) {
      log_("The graph depends on the shapes of its inputs, so it is made when they arrive");
    } catch (const NeedsValues&) {
      log_("The graph depends on the values of its inputs, so it is made when they arrive");
    }
    require(!precision_.needs_ranges(), "int8 is not supported yet");
    blueprint.precision = {.request = precision_, .report = {precision_.name_on(device_)}};
    if (blueprint.graph) {
      precision_.check_overrides(*blueprint.graph);
      blueprint.precision.policy = precision_.policy_for(*blueprint.graph, device_);
    }
    blueprint.ports = find_ports(model, source.excerpt, blueprint.graph.get());
    if (may_need_source(blueprint.graph.get())) {
      blueprint.source = std::move(source);
    }
    return blueprint;
  }

  NetworkPointer load_cached(const std::filesystem::path& entry, const Source& source) {
    Blueprint blueprint = read_engine_file(entry, here_);
    blueprint.origin = origin_of(*source.model);
    if (may_need_source(blueprint.graph.get())) {
      blueprint.source = source;
    }
    const bool plans_later = !has_one_plan(blueprint);
    if (plans_later) {
      blueprint.check_unread();  // since damage that a run found could no longer be mended
    }
    log_("Taking the engine from {}", entry.string());
    Cache::mark_used(entry);
    return assemble(std::move(blueprint), plans_later);
  }

  void keep(const Network& network, const Cache& engines, const std::filesystem::path& entry) const {
    Blueprint blueprint = network.blueprint();
    if (!blueprint.graph) {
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

  NetworkPointer assemble(Blueprint blueprint, bool needs_timings) {
    for (const auto& [name, text] : options_.metadata) {
      blueprint.metadata[name] = text;
    }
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
    auto network = std::make_shared<const Network>(
        std::move(blueprint), device_, BackendOptions{.threads = here_.threads, .tuner = tuner, .log = log_});
    tuner->on_progress(options_.progress);
    network->prepare();
    tuner->on_progress(nullptr);

    const TimingTuner::Tally& tally = tuner->tally();
    if (tally.timed > 0 || (needs_timings && !options_.timing_cache.empty())) {
      use_timings([&](const std::filesystem::path& file) { tuner->cache().update(file); });
    }
    log_("Tactics: {} timed in {}, {} from the timing cache, {} by estimate", tally.timed,
         format_seconds(tally.seconds), tally.cached, tally.estimated);
    log_("Ready after {}", format_seconds(stopwatch_.seconds()));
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

  Origin origin_of(const Model& model) const { return {path_.filename().string(), model.description()}; }

  void warn(const std::string& message) const {
    if (options_.warn) {
      options_.warn(message);
    } else {
      log_("{}", message);
    }
  }

  Stopwatch stopwatch_;
  const std::filesystem::path& path_;
  const Options& options_;
  Log log_;
  const Device& device_;
  Target here_;
  PrecisionRequest precision_;
  bool sought_cache_ = false;
  std::optional<Cache> cache_;
};

}  // namespace

std::shared_ptr<const Network> load_network(const std::filesystem::path& path, const Options& options) {
  return Loader(path, options).load();
}

}  // namespace strop
