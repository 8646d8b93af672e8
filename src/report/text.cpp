#include "report/text.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <limits>

#include "base/convert.h"
#include "base/units.h"
#include "engine/network.h"
#include "measure/layer_log.h"
#include "report/precision.h"
#include "report/table.h"

namespace strop {
namespace {

std::string format_ports(std::string_view heading, std::span<const TensorInfo> ports) {
  std::string text = fmt::format("{}:\n", heading);
  for (const TensorInfo& port : ports) {
    text += fmt::format("  {}\n", printable(to_string(port)));
  }
  return text;
}

std::string format_values(const Tensor& tensor) {
  constexpr std::size_t kShown = 8;
  const std::vector<double> values = to_vector<double>(tensor);
  std::string text;
  for (std::size_t at = 0; at < std::min(values.size(), kShown); ++at) {
    text += is_float(tensor.dtype()) ? fmt::format(" {:.6g}", values[at]) : fmt::format(" {}", values[at]);
  }
  if (values.size() <= kShown) {
    return text;
  }
  double low = std::numeric_limits<double>::quiet_NaN();
  double high = low;
  double sum = 0;
  for (const double value : values) {
    low = std::fmin(low, value);
    high = std::fmax(high, value);
    sum += value;
  }
  return fmt::format("{} ... (min {:.6g}, max {:.6g}, mean {:.6g})", text, low, high,
                     sum / static_cast<double>(values.size()));
}

}  // namespace

std::string format_shapes(const std::vector<Type>& types) {
  constexpr std::size_t kWidest = 36;
  std::string text;
  for (const Type& type : types) {
    text += text.empty() ? "" : ", ";
    text += is_constant(type.shape) ? to_string(to_shape(type.shape)) : to_string(type.shape);
  }
  return shortened(text, kWidest);
}

std::string format_summary(const Engine& engine) {
  const Network& network = engine.network();
  return fmt::format("{} ({}) on {}, {}\n", printable(network.origin().name),
                     printable(network.origin().format), network.target().device,
                     counted(network.target().threads, "thread")) +
         format_ports("Inputs", engine.inputs()) + format_ports("Outputs", engine.outputs()) +
         format_precision(engine.precision_report());
}

std::string format_layers(std::span<const Layer> layers) {
  if (layers.empty()) {
    return "Layers: none, or none known until the inputs arrive\n";
  }
  std::vector<Row> rows;
  double flops = 0;
  double multiply_adds = 0;
  std::size_t weight_bytes = 0;
  for (const Layer& layer : layers) {
    rows.push_back({std::to_string(rows.size()), layer.type, layer.tactic, format_shapes(layer.outputs),
                    layer.flops > 0 ? fmt::format("{:.2f}", layer.flops / 1e6) : "",
                    layer.weight_bytes > 0 ? format_bytes(layer.weight_bytes) : "",
                    std::string(precision_of(layer)), layer.name});
    flops += layer.flops;
    multiply_adds += layer.multiply_adds;
    weight_bytes += layer.weight_bytes;
  }
  const std::vector<Column> columns = {{"#", true},     {"Type"},          {"Tactic"},    {"Output"},
                                       {"MFLOP", true}, {"Weights", true}, {"Precision"}, {"From"}};
  return fmt::format("Layers:\n{}Total: {} layers, {:.2f} M multiply-adds, {:.2f} MFLOP, {} of weights\n",
                     format_table(columns, rows), layers.size(), multiply_adds / 1e6, flops / 1e6,
                     format_bytes(weight_bytes));
}

std::string format_results(std::span<const TensorInfo> outputs, std::span<const Tensor> results) {
  std::string text;
  for (std::size_t index = 0; index < results.size(); ++index) {
    const Tensor& result = results[index];
    text += fmt::format("{}: {} {}\n {}\n", printable(outputs[index].name), name_of(result.dtype()),
                        to_string(result.shape()), format_values(result));
  }
  return text;
}

std::string format_cache(const Cache& cache) {
  std::vector<Row> rows;
  std::size_t bytes = 0;
  for (const Cache::Entry& entry : cache.entries()) {
    const auto age = std::filesystem::file_time_type::clock::now() - entry.last_used;
    const double hours = std::chrono::duration<double>(age).count() / 3600;
    rows.push_back({format_bytes(entry.bytes), fmt::format("{:.1f} h ago", hours), Cache::describe(entry)});
    bytes += entry.bytes;
  }
  const std::string total = fmt::format("{}: {} entries, {} of at most {}\n", cache.folder().string(),
                                        rows.size(), format_bytes(bytes), format_bytes(cache.limit()));
  return rows.empty() ? total : total + format_table({{"Size", true}, {"Last used", true}, {"Holds"}}, rows);
}

}  // namespace strop
