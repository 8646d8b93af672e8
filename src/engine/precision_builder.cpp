#include "engine/precision_builder.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/hash.h"
#include "calibrate/calibration_file.h"
#include "calibrate/quantize.h"
#include "engine/guard.h"
#include "engine/int8_guard.h"
#include "engine/network.h"
#include "engine/precision_report.h"
#include "graph/builder.h"
#include "graph/codec.h"
#include "passes/optimize.h"

namespace strop {
namespace {

constexpr std::size_t kMostGuardSamples = 64;
constexpr std::size_t kMostGuardSampleBytes = std::size_t{256} << 20;

std::optional<Graph> import_unless_late(const Source& source, const Log& log) {
  try {
    return source.model->lower(make_request(source));
  } catch (const NeedsShapes&) {
    log("The graph depends on the shapes of its inputs, so it is made when they arrive");
  } catch (const NeedsValues&) {
    log("The graph depends on the values of its inputs, so it is made when they arrive");
  }
  return std::nullopt;
}

bool has_quantized_weights(const Graph& graph) {
  return std::ranges::any_of(all_nodes(graph), [](const Node* node) {
    return node->as<op::Dequantize>() != nullptr || is_integer_product(node->op);
  });
}

bool asks_for_precision(const PrecisionRequest& request) {
  return request.floats != Precision::fp32 || request.int8 || !request.overrides.empty();
}

}  // namespace

PrecisionBuilder::PrecisionBuilder(const Options& options, const Device& device, int threads,
                                   std::function<void(const std::string&)> warn)
    : options_(options),
      setting_({.device = &device,
                .threads = threads,
                .request = read_precision_request(options, device),
                .log = Log(options.log),
                .warn = std::move(warn)}) {
  const PrecisionRequest& request = setting_.request;
  require(!options.samples || options.sample_path.empty(),
          "give samples by a path or by a function, not both");
  const bool names_calibration = !options.calibration.empty() || !options.save_calibration.empty() ||
                                 !options.calibration_method.empty();
  require(!names_calibration || request.needs_ranges() || !request.floats,
          "calibration is for int8, and the precision is {}", options.precision);
  if (!options.calibration_method.empty()) {
    range_method_named(options.calibration_method);
  }
  if (options.progress) {
    setting_.poll = [this] { options_.progress(is_tuned_ ? 1 : 0); };
  }
  if (request.floats && request.floats != request.floats_on(device)) {
    setting_.warn(
        fmt::format("{} has no {}, so fp32 is used instead", device.name(), name_of(*request.floats)));
  }
}

std::optional<std::string> PrecisionBuilder::cache_key() const {
  if (has_samples() || !options_.save_calibration.empty()) {
    return std::nullopt;
  }
  PlainEncoder key;
  key.write_all(setting_.request);
  if (!options_.calibration.empty()) {
    key.write_all(fingerprint(read_file(options_.calibration).text()));
  }
  return key.take_bytes();
}

void PrecisionBuilder::lower(const Source& source, Blueprint& blueprint) {
  PrecisionRequest& request = setting_.request;
  std::optional<Graph> imported = import_unless_late(source, setting_.log);
  if (!imported && !request.floats) {
    request.int8 = false;
  }
  blueprint.precision = {.request = request, .report = {request.name_on(*setting_.device)}};
  if (!imported) {
    require(!request.needs_ranges(),
            "the model's graph depends on its inputs, so it cannot be quantised; fix their shapes");
    if (request.guard && asks_for_precision(request)) {
      blueprint.precision.report.checks.push_back(
          {.subject = request.name_on(*setting_.device),
           .notes = {
               "The graph waits for its inputs, so the guard checks it in the first run of each shape."}});
    }
    return;
  }
  if (request.needs_ranges()) {
    imported = quantized(std::move(*imported), source, blueprint);
  }
  blueprint.graph = std::make_shared<const Graph>(optimize(std::move(*imported), setting_.log));
  request.check_overrides(*blueprint.graph);
  blueprint.precision.policy = request.policy_for(*blueprint.graph, *setting_.device);
}

bool PrecisionBuilder::changes(const PrecisionRecord& built) const {
  const PrecisionRequest& asked = setting_.request;
  const PrecisionRequest& known = built.request;
  const bool is_same = asked.floats == known.floats &&
                       (asked.int8 == known.int8 || options_.precision == "fastest") &&
                       asked.strict == known.strict && asked.overrides == known.overrides;
  if (is_same || !asks_for_precision(asked)) {
    return false;
  }
  require(!asked.needs_ranges() && !known.needs_ranges(),
          "the engine is {}, and what is quantised is chosen when it is built; load its model to choose "
          "otherwise",
          built.report.precision);
  return true;
}

void PrecisionBuilder::adapt(Blueprint& blueprint) const {
  PrecisionRecord& record = blueprint.precision;
  if (changes(record)) {
    record = {.request = setting_.request};
    blueprint.store = {};
    blueprint.check_unread();
  }
  record.request.guard = record.request.guard && setting_.request.guard;
  record.report.precision = record.request.name_on(*setting_.device);
  if (blueprint.graph) {
    record.request.check_overrides(*blueprint.graph);
    PrecisionPolicy policy = record.request.policy_for(*blueprint.graph, *setting_.device);
    record.policy.exceptions.merge(policy.exceptions);
    record.policy.general = policy.general;
  }
}

bool PrecisionBuilder::guard(Blueprint& blueprint) {
  PrecisionRecord& record = blueprint.precision;
  if (!blueprint.graph || !record.request.guard || blueprint.is_only_for_timing) {
    return false;
  }
  is_tuned_ = true;
  read_samples(blueprint);
  setting_.request = record.request;
  setting_.sizes = typical_sizes(*blueprint.graph, blueprint.ports);
  const PrecisionPolicy before = record.policy;
  if (auto check = guard_floats(*blueprint.graph, record.policy, blueprint.store, setting_)) {
    add_check(std::move(*check), record.report);
  }
  return record.policy.general != before.general || record.policy.exceptions != before.exceptions;
}

Graph PrecisionBuilder::quantized(Graph imported, const Source& source, Blueprint& blueprint) {
  const bool has_data = has_samples() || !options_.calibration.empty();
  if (rounds_activations(imported) || (!has_data && has_quantized_weights(imported))) {
    require(options_.calibration.empty() && options_.save_calibration.empty(),
            "the model is quantised already, so it has no use for a calibration");
    setting_.log("The model is quantised already");
    return imported;
  }
  blueprint.ports = find_ports(source, &imported);
  Calibration calibration = obtain_calibration(imported, source, blueprint);
  setting_.request.guard = setting_.request.guard && !blueprint.is_only_for_timing;
  setting_.sizes = typical_sizes(imported, blueprint.ports);
  read_samples(blueprint);

  Int8Choice choice = guard_int8(imported, calibration, setting_);
  if (choice.check) {
    add_check(std::move(*choice.check), blueprint.precision.report);
  }
  Graph graph = quantize(imported, calibration, choice.left_out).graph;
  if (!options_.save_calibration.empty()) {
    // Whoever builds from the file may have no samples with which to find the same culprits.
    std::erase_if(calibration.layers, [&](const auto& layer) { return choice.spared.contains(layer.first); });
    write_calibration(options_.save_calibration, calibration,
                      {*source.model, source.content, blueprint.origin.name});
  }
  return graph;
}

Calibration PrecisionBuilder::obtain_calibration(const Graph& imported, const Source& source,
                                                 Blueprint& blueprint) {
  if (!options_.calibration.empty()) {
    return read_calibration(options_.calibration, {*source.model, source.content, blueprint.origin.name},
                            make_request(source));
  }
  if (!has_samples()) {
    require(options_.timing_only && options_.save_calibration.empty(),
            "int8 needs the ranges of the model's activations; give samples (--samples) or a calibration "
            "file (--calib)");
    blueprint.is_only_for_timing = true;
    setting_.warn(
        "int8 has neither samples nor a calibration, so its ranges are made up: the times are real, but the "
        "results mean nothing");
    return made_up_calibration(imported);
  }
  const auto compile = [&](std::shared_ptr<const Graph> graph) -> GraphRunner {
    const auto rehearsal = std::make_shared<Rehearsal>(std::move(graph), *setting_.device, setting_.threads);
    return [rehearsal](std::span<const Tensor> inputs) { return rehearsal->run(inputs); };
  };
  const std::string& method = options_.calibration_method;
  Calibration calibration = calibrate(imported, open_stream(blueprint), compile,
                                      method.empty() ? kDefaultRangeMethod : range_method_named(method));
  setting_.log("Calibrated {} layers on {} samples, by {}", calibration.layers.size(), calibration.samples,
               calibration.method);
  return calibration;
}

SampleStream PrecisionBuilder::open_stream(const Blueprint& blueprint) {
  opened_samples_ = true;
  const Ports& ports = blueprint.ports;
  SampleStream stream = options_.samples
                            ? in_order_of(ports, options_.samples)
                            : open_samples(options_.sample_path, ports.inputs, blueprint.metadata);
  return [this, &ports, stream = std::move(stream)] {
    setting_.poll();
    std::optional<Sample> sample = stream();
    if (sample) {
      with_context("a sample does not fit", [&] { ports.check(*sample); });
    }
    if (sample && setting_.samples.size() < kMostGuardSamples && sample_bytes_ < kMostGuardSampleBytes) {
      // The caller may fill the same tensors again.
      for (Tensor& tensor : setting_.samples.emplace_back(*sample)) {
        tensor = tensor.clone();
        sample_bytes_ += tensor.byte_size();
      }
    }
    return sample;
  };
}

void PrecisionBuilder::read_samples(const Blueprint& blueprint) {
  if (!has_samples() || opened_samples_) {
    return;
  }
  const SampleStream stream = open_stream(blueprint);
  for (std::size_t count = 0; count == setting_.samples.size() && stream();) {
    ++count;
  }
  require(!setting_.samples.empty(), "there are no samples");
}

void PrecisionBuilder::add_check(PrecisionCheck check, PrecisionReport& report) const {
  tell(check, setting_.log);
  // An earlier check on another device is worth keeping only for the decisions that it explains.
  std::erase_if(report.checks, [&](const PrecisionCheck& earlier) {
    return earlier.subject == check.subject && earlier.fallbacks.empty();
  });
  report.checks.push_back(std::move(check));
}

}  // namespace strop
