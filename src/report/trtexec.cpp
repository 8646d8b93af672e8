#include "report/trtexec.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "base/convert.h"
#include "base/hash.h"
#include "engine/network.h"
#include "measure/statistics.h"
#include "report/json_text.h"
#include "report/table.h"

namespace strop::trtexec {
namespace {

std::vector<double> latencies_in_milliseconds(const Series& series) {
  std::vector<double> times = series.latencies();
  std::ranges::transform(times, times.begin(), milliseconds);
  return times;
}

std::string format_distribution(const std::vector<double>& times, std::span<const double> percents) {
  const Statistics summary = summarize(times);
  std::string text = fmt::format("min = {:g} ms, max = {:g} ms, mean = {:g} ms, median = {:g} ms",
                                 summary.min, summary.max, summary.mean, summary.median);
  for (const double percent : percents) {
    text += fmt::format(", percentile({:g}%) = {:g} ms", percent, percentile(times, percent));
  }
  return text;
}

double percentage(double part, double whole) {
  return whole > 0 ? 100 * part / whole : 0;
}

Json tensor_object(const std::string& name, const Type& type) {
  Shape sizes;
  for (const Dim& dim : type.shape) {
    sizes.push_back(dim.is_constant() ? dim.value() : kAnySize);
  }
  std::string format = type_name(type.dtype);
  std::ranges::transform(format, format.begin(), [](unsigned char letter) { return std::toupper(letter); });
  return {{"Name", name},
          {"Location", "Host"},
          {"Dimensions", sizes},
          {"Format/Datatype", "Row major linear " + format}};
}

/// Fusion leaves tensors no names, so each is named for the layer that writes it.
Json results_of_layer(const std::vector<Layer>& layers, std::size_t position) {
  Json list = Json::array();
  for (const Type& type : layers[position].outputs) {
    list.push_back(tensor_object(fmt::format("layer{}_output{}", position, list.size()), type));
  }
  return list;
}

Json operands_of_layer(const std::vector<Layer>& layers, std::size_t position) {
  Json list = Json::array();
  for (const int producer : layers[position].producers) {
    const Json results = results_of_layer(layers, producer);
    list.insert(list.end(), results.begin(), results.end());
  }
  if (list.empty()) {
    for (const Type& type : layers[position].inputs) {
      list.push_back(tensor_object(fmt::format("layer{}_input{}", position, list.size()), type));
    }
  }
  return list;
}

}  // namespace

double percentile(std::vector<double> samples, double percent) {
  // In single precision, as the original rounds.
  const auto skipped = static_cast<std::ptrdiff_t>((1 - static_cast<float>(percent) / 100) *
                                                   static_cast<float>(samples.size()));
  const auto chosen = samples.begin() + std::max<std::ptrdiff_t>(std::ssize(samples) - 1 - skipped, 0);
  std::nth_element(samples.begin(), chosen, samples.end());
  return *chosen;
}

std::string type_name(DType dtype) {
  const std::string name(name_of(dtype));
  if (dtype == DType::bf16) {
    return "bf16";
  }
  return is_float(dtype) ? fmt::format("fp{}", 8 * size_of(dtype)) : name;
}

std::string format_round_layers(std::span<const TimedLayer> layers) {
  constexpr std::size_t kNameWidth = 40;
  std::string text;
  double total = 0;
  for (const TimedLayer& timed : layers) {
    text += fmt::format("{:<{}} {:4.3f}ms\n", printable(clipped(timed.layer.name, kNameWidth)), kNameWidth,
                        milliseconds(timed.mean));
    total += timed.mean;
  }
  return text + fmt::format("Time over all layers: {:4.3f}\n", milliseconds(total));
}

std::string format_round(const Series& round, double percent) {
  const std::vector<double> times = latencies_in_milliseconds(round);
  return fmt::format(
      "Average over {} runs is {:g} ms (host walltime is {:g} ms, {}% percentile time is {:g}).",
      times.size(), summarize(times).mean, milliseconds(round.seconds) / static_cast<double>(times.size()),
      static_cast<int>(percent), percentile(times, percent));
}

std::string format_performance(const Series& series, std::int64_t average_runs,
                               std::span<const double> percents, const std::optional<DeviceTimes>& on_gpu) {
  const std::vector<double> times = latencies_in_milliseconds(series);
  const auto runs = static_cast<double>(times.size());
  std::string text = fmt::format(
      "Timing trace has {} queries over {:g} s\n\n=== Trace details ===\nTrace averages of {} runs:\n",
      times.size(), series.seconds, average_runs);
  for (auto first = times.begin(); times.end() - first >= average_runs; first += average_runs) {
    text += fmt::format(
        "Average on {0} runs - GPU latency: {1:g} ms - Host latency: {1:g} ms (enqueue {1:g} ms)\n",
        average_runs, summarize({first, first + average_runs}).mean);
  }
  const DeviceTimes parts = on_gpu.value_or(DeviceTimes{{0}, series.latencies(), {0}, series.latencies()});
  const auto line = [&](std::string_view label, std::vector<double> seconds) {
    std::ranges::transform(seconds, seconds.begin(), milliseconds);
    text += fmt::format("{}: {}\n", label, format_distribution(seconds, percents));
  };
  text += fmt::format("\n=== Performance summary ===\nThroughput: {:g} qps\n", runs / series.seconds);
  line("Latency", series.latencies());
  line("Enqueue Time", parts.enqueue);
  line("H2D Latency", parts.upload);
  line("GPU Compute Time", parts.compute);
  line("D2H Latency", parts.download);
  return text + fmt::format("Total Host Walltime: {:g} s\nTotal GPU Compute Time: {:g} s\n", series.seconds,
                            runs * summarize(parts.compute).mean);
}

std::string format_profile(const LayerLog& log) {
  const Statistics total = summarize(log.totals());
  const auto row = [&](double mean, double median, const std::string& name) {
    return fmt::format("{:11.2f} {:12.4f} {:12.4f} {:9.1f}   {}\n",
                       milliseconds(mean) * static_cast<double>(total.count), milliseconds(mean),
                       milliseconds(median), percentage(mean, total.mean), printable(name));
  };
  std::string text = fmt::format(
      "\n=== Profile ({} iterations ) ===\n"
      "   Time(ms)     Avg.(ms)   Median(ms)   Time(%)   Layer\n",
      total.count);
  for (const TimedLayer& layer : log.layers()) {
    text += row(layer.mean, layer.median, layer.layer.name);
  }
  return text + row(total.mean, total.median, "Total");
}

std::string format_outputs(std::span<const TensorInfo> outputs, std::span<const Tensor> results) {
  std::string text = "Output Tensors:\n";
  for (std::size_t index = 0; index < results.size(); ++index) {
    text += fmt::format("{}: ({})\n", printable(outputs[index].name), to_string(results[index].shape()));
    const bool has_floats = is_float(results[index].dtype());
    for (const double value : to_vector<double>(results[index])) {
      text += has_floats ? fmt::format("{:g} ", value) : fmt::format("{:.0f} ", value);
    }
    text += '\n';
  }
  return text;
}

std::string times_json(const Series& series) {
  // Written directly: a fast model makes millions of these.
  std::string text = "[";
  for (const RunTime& run : series.runs) {
    text += text.size() == 1 ? "\n" : ",\n";
    text += fmt::format(R"({{"startEnqMs": {0}, "endEnqMs": {1}, "startH2dMs": {0}, "endH2dMs": {0}, )"
                        R"("startComputeMs": {0}, "endComputeMs": {1}, "startD2hMs": {1}, "endD2hMs": {1}, )"
                        R"("h2dMs": 0, "computeMs": {2:g}, "d2hMs": 0, "latencyMs": {2:g}}})",
                        milliseconds(run.begin), milliseconds(run.end), milliseconds(run.seconds()));
  }
  return text + "\n]\n";
}

std::string profile_json(const LayerLog& log) {
  const Statistics total = summarize(log.totals());
  Json list = Json::array();
  list.push_back({{"count", total.count}});
  // Readers drop a record that has any other member.
  for (const TimedLayer& layer : log.layers()) {
    list.push_back({{"name", layer.layer.name},
                    {"timeMs", milliseconds(layer.mean) * static_cast<double>(total.count)},
                    {"averageMs", milliseconds(layer.mean)},
                    {"medianMs", milliseconds(layer.median)},
                    {"percentage", percentage(layer.mean, total.mean)}});
  }
  return text_of(list);
}

std::string outputs_json(std::span<const TensorInfo> outputs, std::span<const Tensor> results) {
  Json list = Json::array();
  for (std::size_t index = 0; index < results.size(); ++index) {
    const Tensor& result = results[index];
    list.push_back({{"name", outputs[index].name},
                    {"dimensions", to_string(result.shape())},
                    {"values", is_float(result.dtype()) ? Json(to_vector<double>(result))
                                                        : Json(to_vector<std::int64_t>(result))}});
  }
  return text_of(list, -1);
}

std::string layers_json(const Engine& engine) {
  const std::vector<Layer> layers = engine.network().layers();
  Json object = {{"Layers", Json::array()}, {"Bindings", Json::array()}};
  for (std::size_t position = 0; position < layers.size(); ++position) {
    const Layer& layer = layers[position];
    object["Layers"].push_back({{"Name", layer.name},
                                {"LayerType", layer.type},
                                {"Inputs", operands_of_layer(layers, position)},
                                {"Outputs", results_of_layer(layers, position)},
                                {"ParameterType", layer.type},
                                {"TacticName", layer.tactic},
                                {"TacticValue", "0x" + fingerprint(layer.tactic).substr(0, 16)}});
  }
  for (const std::vector<TensorInfo>* ports : {&engine.inputs(), &engine.outputs()}) {
    for (const TensorInfo& port : *ports) {
      object["Bindings"].push_back(port.name);
    }
  }
  return text_of(object);
}

}  // namespace strop::trtexec
