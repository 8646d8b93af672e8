#include "measure/device_times.h"

#include "base/stopwatch.h"
#include "engine/network.h"
#include "measure/harness.h"
#include "measure/layer_log.h"

namespace strop {
namespace {

constexpr std::size_t kMostSamples = 30;
constexpr std::size_t kFewestSamples = 3;
constexpr double kSecondsOfEachKind = 0.5;

bool wants_another(const std::vector<double>& samples, const Stopwatch& stopwatch) {
  return samples.size() < kFewestSamples ||
         (samples.size() < kMostSamples && stopwatch.seconds() < kSecondsOfEachKind);
}

void time_copies(const Engine& engine, std::span<const Tensor> inputs, DeviceTimes& times) {
  Harness harness(engine, inputs);
  LayerLog log;
  for (const Stopwatch stopwatch; wants_another(times.upload, stopwatch); log.forget_runs()) {
    harness.repeat({}, log);
    times.upload.push_back(0);
    times.download.push_back(0);
    for (const TimedLayer& timed : log.layers()) {
      times.upload.back() += timed.layer.tactic == kUploadTactic ? timed.mean : 0;
      times.download.back() += timed.layer.tactic == kDownloadTactic ? timed.mean : 0;
    }
  }
}

void time_kernels(const Engine& engine, const Accelerator& accelerator, std::span<const Tensor> inputs,
                  DeviceTimes& times) {
  constexpr int kRunsInASample = 10;
  std::vector<Tensor> resident;
  for (const Tensor& input : inputs) {
    resident.push_back(accelerator.upload(input, nullptr));
  }
  Context context = engine.context();
  const std::vector<Tensor> outputs = context.enqueue(resident, nullptr);
  // The sizes of a model's results may change from run to run, unless it is all one plan.
  const bool keeps_sizes = engine.network().is_one_plan(inputs);
  const auto enqueue_runs = [&](Stream stream) {
    const Stopwatch host_clock;
    for (int run = 0; run < kRunsInASample; ++run) {
      if (keeps_sizes) {
        context.enqueue(resident, outputs, stream);
      } else {
        context.enqueue(resident, stream);
      }
    }
    times.enqueue.push_back(host_clock.seconds() / kRunsInASample);
  };
  for (const Stopwatch stopwatch; wants_another(times.compute, stopwatch);) {
    times.compute.push_back(accelerator.time(enqueue_runs) / kRunsInASample);
  }
}

}  // namespace

std::optional<DeviceTimes> time_on_device(const Engine& engine, std::span<const Tensor> inputs) {
  const Accelerator* const accelerator = engine.network().device().accelerator();
  if (accelerator == nullptr) {
    return std::nullopt;
  }
  DeviceTimes times;
  time_copies(engine, inputs, times);
  time_kernels(engine, *accelerator, inputs, times);
  return times;
}

}  // namespace strop
