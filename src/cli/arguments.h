#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/text.h"
#include "classify/classifier.h"
#include "measure/benchmark.h"
#include "report/timing.h"
#include "strop/engine.h"

namespace strop::cli {

/// A command line that makes no sense, whatever the model.
class UsageError : public Error {
 public:
  using Error::Error;
};

inline constexpr int kFailure = 1;
inline constexpr int kWrongUsage = 2;

inline int exit_status_of(const std::exception& error) {
  return dynamic_cast<const UsageError*>(&error) != nullptr ? kWrongUsage : kFailure;
}

/// All that any command takes.
struct Arguments {
  std::string model;
  Options options;
  std::vector<std::string> shapes;
  std::vector<std::string> layer_precisions;
  std::vector<std::string> inputs;
  bool verbose = false;
  /// What the command writes: `run`'s folder, `build`'s engine or the JSON of the others.
  std::string destination;
  BenchmarkSettings benchmark;
  std::string baseline;
  std::optional<double> most_slowdown;  ///< in percent
  std::vector<std::string> against;
  std::string trace;
  std::string html;
  ProfileTables tables;
  /// The options of a recipe for pictures, as they were given.
  Metadata recipe;
  std::string labels;
  bool convert_sound = false;
  std::vector<std::string> pictures;
  Cutoff cutoff;
};

/// Reads "1x3x224x224", where "?" leaves a size open, or "scalar".
Shape parse_shape(std::string_view text);

/// Adds "NAME=1x3x224x224", or the range "NAME=MIN:OPT:MAX".
void add_shape(const std::string& text, Options& options);

/// Reads "NAME=PRECISION".
LayerPrecision parse_layer_precision(const std::string& text);

struct InputFile {
  std::string name;  ///< empty for a model's only input
  std::string path;
};

/// Reads "NAME=FILE" or "FILE".
InputFile parse_input(const std::string& text);

}  // namespace strop::cli
