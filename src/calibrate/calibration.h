#pragma once

// What int8 needs to know of a float model's activations.
//
// All of this folder works on a graph as `Model::lower` gives it, before `optimize`. Its tensors are still
// the model's own, so a calibration stays true whatever the passes come to do.

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "calibrate/samples.h"
#include "graph/graph.h"

namespace strop {

/// How a range is chosen from the values that a tensor took.
enum class RangeMethod : std::uint8_t { min_max, percentile, entropy, least_error };

inline constexpr RangeMethod kDefaultRangeMethod = RangeMethod::least_error;

/// "minmax", "percentile", "entropy" or "mse".
std::string_view name_of(RangeMethod method);

/// Fails, listing the names, on any other.
RangeMethod range_method_named(std::string_view name);

/// The real numbers that 8 bits are to span.
struct Range {
  float low = 0;
  float high = 0;

  bool operator==(const Range&) const = default;
};

/// One number of each kind for each channel of a tensor; all empty where they were not measured.
struct ChannelStatistics {
  std::vector<float> low;
  std::vector<float> high;
  std::vector<float> mean;
  std::vector<float> deviation;
  std::vector<float> peak;  ///< the mean, over the samples, of its largest magnitude in each

  bool operator==(const ChannelStatistics&) const = default;
};

/// What a layer reads.
struct Activation {
  Range range;
  /// Between neighbouring pixels. Where it was not measured, this is usual inside a network.
  float correlation = 0.5F;
  ChannelStatistics channels = {};

  bool operator==(const Activation&) const = default;
};

struct Calibration {
  /// Where the ranges came from: the name of a RangeMethod, "tensorrt" or "made up".
  std::string method;
  std::int64_t samples = 0;
  /// By the name of the model's node. A layer that is not here stays in float.
  std::map<std::string, Activation> layers;

  bool operator==(const Calibration&) const = default;
};

/// Runs one graph in float32, from its inputs to its outputs. Next states may follow, and are ignored.
using GraphRunner = std::function<std::vector<Tensor>(std::span<const Tensor> inputs)>;

/// Makes an optimised graph ready to run. It has the model's inputs, whose sizes may be open.
using GraphCompiler = std::function<GraphRunner(std::shared_ptr<const Graph> graph)>;

/// Reads the stream once, in memory that does not grow with its length. Fails if it is empty. A layer that
/// saw a NaN or an infinity is left out.
Calibration calibrate(const Graph& imported, const SampleStream& samples, const GraphCompiler& compile,
                      RangeMethod method = kDefaultRangeMethod);

/// Ranges that mean nothing, for a run that is only timed.
Calibration made_up_calibration(const Graph& imported);

}  // namespace strop
