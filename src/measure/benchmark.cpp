#include "measure/benchmark.h"

#include <algorithm>
#include <ctime>
#include <fstream>
#include <random>
#include <utility>

#include "base/convert.h"
#include "base/error.h"
#include "base/stopwatch.h"
#include "engine/network.h"

namespace strop {
namespace {

constexpr std::int64_t kFewestRuns = 5;

/// getrusage would count the process that started this one too.
std::size_t peak_memory_bytes() {
  std::ifstream status("/proc/self/status");
  std::size_t kibibytes = 0;
  for (std::string word; status >> word;) {
    if (word == "VmHWM:") {
      status >> kibibytes;
    }
  }
  return kibibytes * 1024;
}

Shape made_up_shape(const TensorInfo& input) {
  if (input.range) {
    return input.range->opt;
  }
  Shape shape = input.shape.value_or(Shape());
  if (shape.size() > 1 && shape.front() == kAnySize) {
    shape.front() = 1;
  }
  require(
      input.shape && std::ranges::count(shape, kAnySize) == 0,
      "the shape of input {} is open; give it with --shape {}=SIZExSIZE..., or give the input with --input",
      to_string(input), input.name);
  return shape;
}

}  // namespace

Benchmark benchmark(const Engine& engine, std::span<const Tensor> inputs, const BenchmarkSettings& settings) {
  Benchmark result{.device = engine.network().target().device, .threads = engine.network().target().threads};

  const Stopwatch first_run;
  Context context = engine.context();
  context.run(inputs);
  result.first_run = first_run.seconds();

  for (const Stopwatch warm_up; warm_up.seconds() < settings.warm_up_seconds; ++result.warm_up_runs) {
    context.run(inputs);
  }

  std::vector<double> samples;
  const std::int64_t fewest_runs = settings.runs.value_or(kFewestRuns);
  const double seconds = settings.runs ? 0 : settings.seconds;
  const std::clock_t cpu_start = std::clock();
  const Stopwatch steady;
  double now = 0;
  while (now < seconds || std::ssize(samples) < fewest_runs) {
    const double begin = steady.seconds();
    context.run(inputs);
    now = steady.seconds();
    samples.push_back(now - begin);
  }
  const auto runs = static_cast<double>(samples.size());
  result.cpu_time_per_run = static_cast<double>(std::clock() - cpu_start) / CLOCKS_PER_SEC / runs;
  result.runs_per_second = runs / now;
  result.latency = summarize(std::move(samples));
  result.peak_memory_bytes = peak_memory_bytes();
  return result;
}

Tensor made_up_input(const TensorInfo& input) {
  const Tensor numbers(DType::f32, made_up_shape(input));
  const std::span<float> values = numbers.values<float>();
  if (is_float(input.dtype) || input.dtype == DType::u8 || input.dtype == DType::i8) {
    std::minstd_rand generator;
    std::uniform_real_distribution<float> noise(0, is_float(input.dtype) ? 1 : 128);
    std::ranges::generate(values, [&] { return noise(generator); });
  } else {
    std::ranges::fill(values, 1.0F);
  }
  return convert(numbers, input.dtype);
}

}  // namespace strop
