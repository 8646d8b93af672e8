#include "engine/int8_guard.h"

#include <algorithm>
#include <utility>

#include "calibrate/quantize.h"
#include "engine/inquiry.h"
#include "passes/optimize.h"

namespace strop {
namespace {

/// Each trial quantises, optimises and packs the whole model.
constexpr int kMostInt8Trials = 32;

/// Noise fits the ranges of real inputs badly, so on noise only a far larger error tells of a fault.
constexpr double kAllowanceForNoise = 3;

/// The ranges were measured on inputs of one scale, which is taken to be the one that they suit best.
void keep_best_batch(Evidence& evidence, Rehearsal& build) {
  std::vector<Batch>& batches = evidence.batches();
  std::vector<double> errors;
  errors.reserve(batches.size());
  for (const Batch& batch : batches) {
    errors.push_back(evidence.error_of(build, batch));
  }
  std::swap(batches.front(), batches[std::ranges::min_element(errors) - errors.begin()]);
  batches.resize(1);
}

void note_equalized(const std::vector<QuantizedLayer>& layers, const Int8Choice& choice,
                    PrecisionCheck& check) {
  std::string names;
  for (const QuantizedLayer& layer : layers) {
    if (layer.equalized && !choice.left_out.contains(layer.name)) {
      names += (names.empty() ? "" : ", ") + layer.name;
    }
  }
  if (!names.empty()) {
    check.notes.push_back(fmt::format("Outlying channels were evened out in the inputs of {}.", names));
  }
}

Verdict try_layers(const Graph& imported, const Calibration& calibration,
                   const std::vector<QuantizedLayer>& layers, const std::set<std::string>& left_out,
                   const GuardSetting& setting) {
  const Watched watched = watch(imported, Precision::int8);
  const Watched in_floats = {
      std::make_shared<const Graph>(optimize(std::move(*with_outputs(*watched.graph, {})))), watched.demands};
  Evidence evidence(in_floats, Precision::int8, setting);

  const double usual =
      default_tolerance(Precision::int8) * (setting.samples.empty() ? kAllowanceForNoise : 1);
  Charge charge = {.subject = "int8",
                   .remedy = std::string(name_of(setting.request.floats_on(*setting.device))),
                   .tolerance = setting.request.tolerance.value_or(usual),
                   .most_trials = kMostInt8Trials};
  for (const QuantizedLayer& layer : layers) {
    charge.suspects.push_back({layer.name});
  }
  charge.rehearse = [&](const std::vector<bool>& rounds) {
    std::set<std::string> in_float = left_out;
    for (std::size_t index = 0; index < layers.size(); ++index) {
      if (!rounds[index]) {
        in_float.insert(layers[index].name);
      }
    }
    auto graph =
        std::make_shared<const Graph>(optimize(quantize(*watched.graph, calibration, in_float).graph));
    return std::make_shared<Rehearsal>(std::move(graph), *setting.device, setting.threads);
  };

  if (evidence.batches().empty()) {
    Verdict verdict = {std::vector<bool>(layers.size()),
                       {.subject = charge.subject, .notes = evidence.notes()}};
    setting.warn(verdict.check.notes.emplace_back(unchecked_note(charge.subject)));
    return verdict;
  }
  if (setting.samples.empty()) {
    keep_best_batch(evidence, *charge.rehearse(std::vector<bool>(layers.size(), true)));
  }
  return inquire(charge, evidence, setting);
}

}  // namespace

Int8Choice guard_int8(const Graph& imported, const Calibration& calibration, const GuardSetting& setting) {
  const PrecisionRequest& request = setting.request;
  Int8Choice choice;
  std::vector<QuantizedLayer> suspects;
  const std::vector<QuantizedLayer> layers = quantize(imported, calibration).layers;
  for (const QuantizedLayer& layer : layers) {
    const std::optional<Precision> forced = request.forced_on({&layer.source, 1});
    if (forced ? forced != Precision::int8 : !request.int8) {
      choice.left_out.insert(layer.name);
    } else if (!forced && layer.in_int8) {
      suspects.push_back(layer);
    }
  }
  if (!request.guard) {
    return choice;
  }

  // The search halves ranges of suspects, so it ends sooner where the likely culprits are together.
  std::ranges::stable_sort(suspects, std::greater(), &QuantizedLayer::expected_error);
  Verdict verdict = try_layers(imported, calibration, suspects, choice.left_out, setting);
  for (std::size_t index = 0; index < suspects.size(); ++index) {
    if (!verdict.rounds[index]) {
      choice.spared.insert(suspects[index].name);
      choice.left_out.insert(suspects[index].name);
    }
  }
  note_equalized(layers, choice, verdict.check);
  choice.check = std::move(verdict.check);
  return choice;
}

}  // namespace strop
