#include "calibrate/calibration.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/convert.h"
#include "base/error.h"
#include "calibrate/layers.h"
#include "calibrate/observer.h"
#include "passes/optimize.h"

namespace strop {
namespace {

constexpr std::array<std::string_view, 4> kMethodNames = {"minmax", "percentile", "entropy", "mse"};

/// One tensor that is watched, and the names of the layers that read it.
struct Watch {
  std::vector<std::string> layers;
  calibration::Observer observer;
};

/// Adds each tensor that layers read to the graph's outputs.
std::vector<Watch> expose_activations(Graph& graph) {
  std::vector<Watch> watches;
  for (const calibration::Siblings& siblings : calibration::weighted_layers(graph)) {
    graph.add_output(fmt::format("input of {}", siblings.layers.front().name), siblings.input());
    Watch& watch = watches.emplace_back();
    for (const calibration::WeightedLayer& layer : siblings.layers) {
      watch.layers.push_back(layer.name);
    }
  }
  return watches;
}

/// One NaN would spoil the statistics of every layer. An infinity may be a mask, and is let through.
void require_numbers(const Sample& sample, const Graph& graph) {
  for (std::size_t i = 0; i < std::min(sample.size(), graph.inputs().size()); ++i) {
    if (is_float(sample[i].dtype())) {
      const Tensor floats = convert(sample[i], DType::f32);
      require(std::ranges::none_of(floats.values<const float>(), [](float x) { return std::isnan(x); }),
              "input '{}' holds a NaN; leave the sample out", graph.inputs()[i].name);
    }
  }
}

}  // namespace

std::string_view name_of(RangeMethod method) {
  return kMethodNames[static_cast<std::size_t>(method)];
}

RangeMethod range_method_named(std::string_view name) {
  const auto* const found = std::ranges::find(kMethodNames, name);
  require(found != kMethodNames.end(),
          "the calibration method '{}' is not minmax, percentile, entropy or mse", name);
  return static_cast<RangeMethod>(found - kMethodNames.begin());
}

Calibration calibrate(const Graph& imported, const SampleStream& samples, const GraphCompiler& compile,
                      RangeMethod method) {
  Graph probe = calibration::working_copy(imported);
  std::vector<Watch> watches = expose_activations(probe);
  const GraphRunner run = compile(std::make_shared<const Graph>(optimize(std::move(probe))));

  Calibration result = {.method = std::string(name_of(method)), .layers = {}};
  while (const std::optional<Sample> sample = samples()) {
    with_context(fmt::format("calibration sample {}", ++result.samples), [&] {
      require_numbers(*sample, imported);
      const std::vector<Tensor> outputs = run(*sample);
      for (std::size_t i = 0; i < watches.size(); ++i) {
        watches[i].observer.observe(outputs.at(imported.outputs().size() + i));
      }
    });
  }
  require(result.samples > 0, "there are no samples to calibrate with");

  for (const Watch& watch : watches) {
    if (const std::optional<Activation> activation = watch.observer.summary(method)) {
      for (const std::string& name : watch.layers) {
        result.layers[name] = *activation;
      }
    }
  }
  return result;
}

Calibration made_up_calibration(const Graph& imported) {
  constexpr Range kAnyRange = {-4, 4};
  const Graph graph = calibration::working_copy(imported);
  Calibration result = {.method = "made up", .layers = {}};
  for (const calibration::Siblings& siblings : calibration::weighted_layers(graph)) {
    for (const calibration::WeightedLayer& layer : siblings.layers) {
      result.layers[layer.name] = {calibration::narrowed_by_producer(kAnyRange, siblings.input())};
    }
  }
  return result;
}

}  // namespace strop
