#include "calibrate/tensorrt_cache.h"

#include <bit>
#include <charconv>
#include <cmath>
#include <set>
#include <unordered_map>

#include "base/error.h"
#include "base/text.h"
#include "calibrate/layers.h"

namespace strop::calibration {
namespace {

using Scales = std::map<std::string, float>;

/// Whether TensorRT made the tensor up while it parsed the model.
bool is_tensorrts_own(std::string_view name) {
  return name.starts_with("(Unnamed Layer*") || name.starts_with("ONNXTRT_");
}

Scales parse_scales(std::string_view text) {
  Scales scales;
  const std::vector<std::string_view> lines = split(text, '\n');
  for (std::size_t index = 1; index < lines.size(); ++index) {
    const std::string_view line = trim(lines[index]);
    if (line.empty()) {
      continue;
    }
    const std::size_t colon = line.rfind(':');
    const std::string_view digits = colon == std::string_view::npos ? "" : trim(line.substr(colon + 1));
    std::uint32_t bits = 0;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), bits, 16);
    require(error == std::errc() && end == digits.data() + digits.size(),
            "line {} is not a tensor's name, a colon and a scale in hexadecimal", index + 1);
    if (!is_tensorrts_own(line)) {
      scales[std::string(line.substr(0, colon))] = std::bit_cast<float>(bits);
    }
  }
  return scales;
}

bool has_tensor(const Model& model, ImportRequest request, const std::string& name) {
  request.outputs = {name};
  try {
    model.interface(request);
    return true;
  } catch (const Error&) {
    return false;
  }
}

/// The graph with the cache's tensors among its outputs, which is how their values are found.
Graph exposing(const Scales& scales, const Model& model, ImportRequest request) {
  std::set<std::string> outputs;
  for (const auto& [name, scale] : scales) {
    if (has_tensor(model, request, name)) {
      outputs.insert(name);
    }
  }
  require(4 * outputs.size() >= 3 * scales.size(),
          "it was made for another model: this one has only {} of its {} tensors", outputs.size(),
          scales.size());
  for (const Declaration& output : model.interface(request).outputs) {
    outputs.insert(output.name);
  }
  request.outputs.assign(outputs.begin(), outputs.end());
  return working_copy(model.lower(request));
}

}  // namespace

bool is_tensorrt_cache(std::string_view text) {
  return text.starts_with("TRT-");
}

Calibration parse_tensorrt_cache(std::string_view text, const Model& model, ImportRequest request) {
  constexpr float kLargestLevel = 127;
  const Scales scales = parse_scales(text);
  const Graph graph = exposing(scales, model, std::move(request));
  std::unordered_map<const Value*, float> limits;
  for (const Port& port : graph.outputs()) {
    // TensorRT writes an infinite scale for a tensor that it could not calibrate.
    if (const auto scale = scales.find(port.name);
        scale != scales.end() && scale->second > 0 && std::isfinite(kLargestLevel * scale->second)) {
      limits.emplace(before_rearranging(port.value), kLargestLevel * scale->second);
    }
  }
  Calibration result = {.method = "tensorrt", .layers = {}};
  std::size_t layer_count = 0;
  for (const Siblings& siblings : weighted_layers(graph)) {
    layer_count += siblings.layers.size();
    if (const auto limit = limits.find(before_rearranging(siblings.input())); limit != limits.end()) {
      for (const WeightedLayer& layer : siblings.layers) {
        result.layers[layer.name] = {narrowed_by_producer({-limit->second, limit->second}, siblings.input())};
      }
    }
  }
  require(2 * result.layers.size() >= layer_count,
          "it was made for another model: it has the inputs of only {} of this one's {} layers",
          result.layers.size(), layer_count);
  return result;
}

}  // namespace strop::calibration
