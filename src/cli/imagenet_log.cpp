#include "cli/imagenet_log.h"

#include <fmt/core.h>

#include "cli/console.h"
#include "engine/network.h"
#include "media/preprocessor.h"
#include "report/table.h"
#include "report/text.h"

namespace strop::cli {

void tell_as_trt(std::string_view line) {
  say("[TRT]    " + printable(std::string(line)));
}

void tell_layers(const Engine& engine, double seconds) {
  const std::vector<Layer> layers = engine.network().layers();
  std::size_t weight_bytes = 0;
  for (const Layer& layer : layers) {
    weight_bytes += layer.weight_bytes;
  }
  tell_as_trt(fmt::format("Detected {} inputs and {} output network tensors.", engine.inputs().size(),
                          engine.outputs().size()));
  tell_as_trt(fmt::format("Total Weight Memory: {}", weight_bytes));
  tell_as_trt(fmt::format("Engine generation completed in {:g} seconds.", seconds));
  tell_as_trt("Engine Layer Information:");
  for (const Layer& layer : layers) {
    tell_as_trt(fmt::format("Layer({}): {}, Tactic: {}, {} -> {}", layer.type, layer.name, layer.tactic,
                            format_shapes(layer.inputs), format_shapes(layer.outputs)));
  }
}

std::string_view kind_of(const Device& device) {
  return device.accelerator() != nullptr ? "GPU" : "CPU";
}

void tell_bindings(const Device& device, const std::array<Binding, 2>& bindings) {
  tell_as_trt(fmt::format("device {}, engine context initialized with 2 bindings", kind_of(device)));
  for (std::size_t index = 0; index < bindings.size(); ++index) {
    const Binding& binding = bindings[index];
    const Shape& shape = binding.value.shape();
    std::string text = fmt::format("binding -- index {} -- name '{}' -- type {} -- in/out {} -- # dims {}",
                                   index, binding.port.name,
                                   binding.port.dtype == DType::f32 ? "FP32" : name_of(binding.port.dtype),
                                   index == 0 ? "INPUT" : "OUTPUT", shape.size());
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      text += fmt::format(" -- dim #{} {}", axis, shape[axis]);
    }
    tell_as_trt(text);
  }
  for (std::size_t index = 0; index < bindings.size(); ++index) {
    const Binding& binding = bindings[index];
    const std::optional<PictureLayout> picture = index == 0 ? picture_layout(binding.port) : std::nullopt;
    const std::int64_t batch = picture_layout(bindings[0].port)->batch;
    const std::int64_t channels = picture ? picture->channels : binding.value.size() / batch;
    const Extent extent = picture ? picture->extent : Extent{1, 1};
    const std::string start = fmt::format("binding to {} 0 {}", binding.role, binding.port.name);
    tell_as_trt(fmt::format("{}  binding index:  {}", start, index));
    tell_as_trt(fmt::format("{}  dims (b={} c={} h={} w={}) size={}", start, batch, channels, extent.height,
                            extent.width, binding.value.byte_size()));
  }
}

void tell_layer_times(const LayerLog& log) {
  for (const TimedLayer& timed : log.layers()) {
    tell_as_trt(fmt::format("layer {} - {:f} ms", timed.layer.name, timed.first * 1e3));
  }
  tell_as_trt(fmt::format("layer network time - {:f} ms", log.totals().front() * 1e3));
}

void tell_stage_times(const std::string& model, const std::array<double, 5>& seconds) {
  constexpr std::array<std::string_view, 5> kStages = {"Pre-Process", "Network", "Post-Process", "Visualize",
                                                       "Total"};
  const std::string rule(48, '-');
  tell_as_trt(rule);
  tell_as_trt("Timing Report " + model);
  tell_as_trt(rule);
  for (std::size_t stage = 0; stage < kStages.size(); ++stage) {
    tell_as_trt(
        fmt::format("{:<12}  CPU {:9.5f}ms  CUDA {:9.5f}ms", kStages[stage], seconds[stage] * 1e3, 0.0));
  }
  tell_as_trt(rule);
}

}  // namespace strop::cli
