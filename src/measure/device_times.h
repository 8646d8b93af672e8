#pragma once

#include <optional>
#include <span>
#include <vector>

#include "strop/engine.h"

namespace strop {

/// The parts of a run on an accelerator, each as samples in seconds. All but the last are by its own clock.
struct DeviceTimes {
  std::vector<double> upload;
  /// With the inputs already there, and one run enqueued after another.
  std::vector<double> compute;
  std::vector<double> download;
  /// What enqueueing a run takes the host.
  std::vector<double> enqueue;
};

/// Nothing for an engine on the CPU. It takes a few hundred runs, or about a second at most.
std::optional<DeviceTimes> time_on_device(const Engine& engine, std::span<const Tensor> inputs);

}  // namespace strop
