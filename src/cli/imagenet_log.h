#pragma once

// The lines of jetson-inference's log, in its words, since scripts look for them.

#include <array>
#include <string>
#include <string_view>

#include "measure/layer_log.h"
#include "plan/device.h"
#include "strop/engine.h"

namespace strop::cli {

struct Binding {
  std::string_view role;
  const TensorInfo& port;
  const Tensor& value;
};

/// A line with the original's prefix.
void tell_as_trt(std::string_view line);

/// "GPU" or "CPU".
std::string_view kind_of(const Device& device);

void tell_layers(const Engine& engine, double seconds);

/// The input, and then the output.
void tell_bindings(const Device& device, const std::array<Binding, 2>& bindings);

void tell_layer_times(const LayerLog& log);

/// The stages are preparing, running, ranking, drawing, and all of them.
void tell_stage_times(const std::string& model, const std::array<double, 5>& seconds);

}  // namespace strop::cli
