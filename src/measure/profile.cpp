#include "measure/profile.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "base/error.h"
#include "cpu/backend.h"
#include "engine/network.h"
#include "measure/findings.h"

namespace strop {
namespace {

/// Short enough for both kinds of run to meet each disturbance, and long enough to settle into either.
constexpr double kTurnSeconds = 0.002;

constexpr double kMostDiscrepancy = 0.05;

/// That of the layers with most of the arithmetic.
Precision main_precision(std::span<const TimedLayer> layers) {
  std::map<Precision, double> flops = {{Precision::fp32, 0}};
  for (const TimedLayer& timed : layers) {
    flops[timed.layer.precision] += timed.flops();
  }
  return std::ranges::max_element(flops, {}, [](const auto& entry) { return entry.second; })->first;
}

}  // namespace

double Profile::layer_seconds() const {
  double seconds = 0;
  for (const TimedLayer& layer : layers) {
    seconds += layer.typical;
  }
  return seconds;
}

Profile profile(const Engine& engine, std::span<const Tensor> inputs, const BenchmarkSettings& settings) {
  require(settings.streams == 1 && settings.rate == 0, "a profile has one stream, which is not paced");
  const Repetition rule = settings.repetition();
  Harness harness(engine, inputs);
  Profile result = {.benchmark = begin_benchmark(engine, inputs, settings, harness)};

  LayerLog log;
  Series plain;
  Series profiled;
  while (std::ssize(plain.runs) < rule.least_runs || plain.seconds < rule.least_seconds) {
    const std::int64_t runs_left = settings.runs ? *settings.runs - std::ssize(plain.runs) : rule.most_runs;
    const Series turn = harness.repeat({.least_seconds = kTurnSeconds, .most_runs = runs_left});
    plain.append(turn);
    profiled.append(harness.repeat({.least_runs = std::ssize(turn.runs)}, log));
  }
  conclude_benchmark(plain, result.benchmark);
  result.profiled_latency = summarize(profiled.latencies()).median;
  result.layers = log.layers();
  result.timeline = log.fastest_run();

  // Last, since it takes memory that is not the model's.
  result.benchmark.device_times = time_on_device(engine, inputs);
  const Device& device = engine.network().device();
  const bool is_on_cpu = device.accelerator() == nullptr;
  result.roofline = device.measure_roofline(result.benchmark.threads, main_precision(result.layers));
  result.findings =
      findings_of(result, is_on_cpu ? cpu::available_threads() : 0, !is_on_cpu || cpu::has_16_bit_products());
  const double coverage = result.layer_seconds() / result.benchmark.latency.median;
  if (!result.layers.empty() && std::abs(coverage - 1) > kMostDiscrepancy) {
    result.benchmark.warnings.push_back(fmt::format(
        "The layers' times sum to {:.0f}% of the latency, so trust their shares more than the times.",
        100 * coverage));
  }
  return result;
}

Pace pace_of(const TimedLayer& layer, const Roofline& roofline) {
  if (layer.typical <= 0) {
    return {};
  }
  const double flops_per_second = layer.flops() / layer.typical;
  const double bytes_per_second = layer.traffic() / layer.typical;
  const double of_arithmetic = flops_per_second / roofline.flops;
  const double of_memory = bytes_per_second / roofline.bytes_per_second;
  return {flops_per_second, bytes_per_second, of_memory > of_arithmetic, std::max(of_arithmetic, of_memory)};
}

std::vector<std::size_t> ranked(std::span<const TimedLayer> layers, double (*score)(const TimedLayer&),
                                std::size_t count) {
  std::vector<std::size_t> positions(layers.size());
  std::iota(positions.begin(), positions.end(), 0);
  std::ranges::stable_sort(positions, std::greater(), [&](std::size_t at) { return score(layers[at]); });
  positions.resize(std::min(count, positions.size()));
  return positions;
}

std::vector<TypeTotal> totals_by_type(std::span<const TimedLayer> layers, double TimedLayer::*seconds) {
  std::vector<TypeTotal> totals;
  std::map<std::string, std::size_t> positions;
  for (const TimedLayer& layer : layers) {
    const auto [entry, is_new] = positions.try_emplace(layer.layer.type, totals.size());
    TypeTotal& total = is_new ? totals.emplace_back(TypeTotal{layer.layer.type}) : totals[entry->second];
    total.layers += 1;
    total.seconds += layer.*seconds;
    total.calls += layer.calls;
    total.flops += layer.flops();
    total.output_bytes += layer.output_bytes();
  }
  std::ranges::stable_sort(totals, std::greater(), &TypeTotal::seconds);
  return totals;
}

}  // namespace strop
