#pragma once

// The reports and exports of TensorRT's trtexec. A run on the CPU copies nothing and returns when it is done,
// so its copies take no time, and its enqueueing is its computing. On a GPU, the summary has those parts
// from runs of their own; each run's own time is the host's.

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "measure/device_times.h"
#include "measure/harness.h"
#include "measure/layer_log.h"

namespace strop::trtexec {

/// One of the samples, never a value between two.
double percentile(std::vector<double> samples, double percent);

/// Such as "fp32".
std::string type_name(DType dtype);

/// The lines of a round in 5.x.
std::string format_round_layers(std::span<const TimedLayer> layers);
std::string format_round(const Series& round, double percent);

/// The trace and the performance summary of later versions.
std::string format_performance(const Series& series, std::int64_t average_runs,
                               std::span<const double> percents, const std::optional<DeviceTimes>& on_gpu);

std::string format_profile(const LayerLog& log);
std::string format_outputs(std::span<const TensorInfo> outputs, std::span<const Tensor> results);

std::string times_json(const Series& series);
std::string profile_json(const LayerLog& log);
std::string outputs_json(std::span<const TensorInfo> outputs, std::span<const Tensor> results);
std::string layers_json(const Engine& engine);

}  // namespace strop::trtexec
