#include "calibrate/calibration_file.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>
#include <ostream>

#include "base/error.h"
#include "base/hash.h"
#include "calibrate/tensorrt_cache.h"

namespace strop {
namespace {

using nlohmann::json;

constexpr std::string_view kFormatName = "strop calibration";

/// Every later release opens every earlier version. Keys may be added without a new one.
constexpr int kFormatVersion = 1;

struct Statistic {
  const char* key;
  std::vector<float> ChannelStatistics::*numbers;
};

constexpr std::array<Statistic, 5> kStatistics = {{
    {"low", &ChannelStatistics::low},
    {"high", &ChannelStatistics::high},
    {"mean", &ChannelStatistics::mean},
    {"deviation", &ChannelStatistics::deviation},
    {"peak", &ChannelStatistics::peak},
}};

/// Part of the format, so it must never change.
std::string fingerprint_of(const CalibratedModel& model) {
  std::vector<std::string> parts;
  for (const Bytes& file : model.model.external_data()) {
    parts.push_back(fingerprint(file.text()));
  }
  std::ranges::sort(parts);
  std::string joined = fingerprint(model.content.text());
  for (const std::string& part : parts) {
    joined += part;
  }
  return parts.empty() ? joined : fingerprint(joined);
}

std::string json_string(const std::string& text) {
  return json(text).dump(-1, ' ', false, json::error_handler_t::replace);
}

/// On one line, each with the fewest digits that give it back.
std::string json_array(const std::vector<float>& numbers) {
  std::string text;
  for (const float number : numbers) {
    text += fmt::format("{}{}", text.empty() ? "" : ", ", number);
  }
  return '[' + text + ']';
}

std::string json_object(const Activation& activation) {
  std::string text = "{\n      \"range\": " + json_array({activation.range.low, activation.range.high});
  text += fmt::format(",\n      \"correlation\": {}", activation.correlation);
  for (const Statistic& statistic : kStatistics) {
    if (const std::vector<float>& numbers = activation.channels.*statistic.numbers; !numbers.empty()) {
      text += fmt::format(",\n      \"{}\": {}", statistic.key, json_array(numbers));
    }
  }
  return text + "\n    }";
}

std::string_view without_byte_order_mark(std::string_view text) {
  constexpr std::string_view kMark = "\xEF\xBB\xBF";
  return text.substr(text.starts_with(kMark) ? kMark.size() : 0);
}

/// Holds for a file that an editor has reformatted, or has left with a fault.
bool looks_like_calibration(std::string_view text) {
  const std::size_t start = text.find_first_not_of(" \t\r\n");
  return start != std::string_view::npos && text[start] == '{' &&
         text.find(fmt::format("\"{}\"", kFormatName)) != std::string_view::npos;
}

std::vector<float> floats_in(const json& array) {
  std::vector<float> numbers;
  for (const double number : array.get<std::vector<double>>()) {
    numbers.push_back(static_cast<float>(number));
    require(std::isfinite(numbers.back()), "{} is too large for float32", number);
  }
  return numbers;
}

Activation activation_in(const json& object) {
  const std::vector<float> range = floats_in(object.at("range"));
  require(range.size() == 2 && range[0] <= range[1], "its range is not a low and a high number");
  Activation activation = {.range = {std::min(range[0], 0.0F), std::max(range[1], 0.0F)}};
  activation.correlation = object.value("correlation", activation.correlation);
  require(std::abs(activation.correlation) <= 1, "its correlation is not between -1 and 1");
  for (const Statistic& statistic : kStatistics) {
    std::vector<float>& numbers = activation.channels.*statistic.numbers;
    if (object.contains(statistic.key)) {
      numbers = floats_in(object.at(statistic.key));
    }
    require(numbers.size() == activation.channels.low.size(),
            "its lists by channel must have one length, or all be left out");
  }
  return activation;
}

Calibration calibration_in(const json& file, const CalibratedModel& model) {
  const auto version = file.at("version").get<std::int64_t>();
  require(version >= 1 && version <= kFormatVersion,
          "it is in calibration format {}, and this Strop reads up to {}; upgrade Strop, or calibrate again",
          version, kFormatVersion);
  require(file.at("fingerprint").get<std::string>() == fingerprint_of(model),
          "it was made for another model than {} (a file named {}, with other content); calibrate again",
          model.name, file.at("model").get<std::string>());
  Calibration result = {.method = file.at("method").get<std::string>(),
                        .samples = file.at("samples").get<std::int64_t>(),
                        .layers = {}};
  for (const auto& layer : file.at("layers").get_ref<const json::object_t&>()) {
    result.layers[layer.first] =
        with_context(fmt::format("layer '{}'", layer.first), [&] { return activation_in(layer.second); });
  }
  return result;
}

}  // namespace

void write_calibration(const std::filesystem::path& path, const Calibration& calibration,
                       const CalibratedModel& model) {
  if (std::error_code ignored; std::filesystem::is_regular_file(path, ignored)) {
    const Bytes old = map_file(path);
    require(old.span.empty() || looks_like_calibration(without_byte_order_mark(old.text())),
            "{} exists and is not one of Strop's calibrations; remove it, or choose another name",
            path.string());
  }
  write_file(path, [&](std::ostream& out) {
    out << fmt::format("{{\n  \"format\": \"{}\",\n  \"version\": {},\n", kFormatName, kFormatVersion)
        << fmt::format("  \"model\": {},\n", json_string(model.name))
        << fmt::format("  \"fingerprint\": \"{}\",\n", fingerprint_of(model))
        << fmt::format("  \"method\": {},\n", json_string(calibration.method))
        << fmt::format("  \"samples\": {},\n  \"layers\": {{", calibration.samples);
    const char* separator = "";
    for (const auto& [name, activation] : calibration.layers) {
      out << std::exchange(separator, ",") << "\n    " << json_string(name) << ": "
          << json_object(activation);
    }
    out << "\n  }\n}\n";
  });
}

Calibration read_calibration(const std::filesystem::path& path, const CalibratedModel& model,
                             const ImportRequest& request) {
  const Bytes file = read_file(path);
  const std::string_view text = without_byte_order_mark(file.text());
  return with_context(path.string(), [&] {
    if (calibration::is_tensorrt_cache(text)) {
      return calibration::parse_tensorrt_cache(text, model.model, request);
    }
    require(looks_like_calibration(text), "it is neither Strop's calibration file nor TensorRT's cache");
    try {
      return calibration_in(json::parse(text), model);
    } catch (const json::exception& error) {
      fail("it is damaged: {}", error.what());
    }
  });
}

}  // namespace strop
