#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "cli/arguments.h"
#include "cli/flags.h"
#include "measure/accuracy.h"

namespace strop::cli {

const Dialect& trtexec_dialect();

/// What trtexec's flags ask for, in Strop's terms.
struct TrtexecJob {
  Arguments arguments;
  std::string save_engine;
  bool skip_inference = false;

  std::optional<std::int64_t> batch;
  /// The shapes to run at, for inputs that have a range.
  std::map<std::string, Shape> shapes_in_ranges;
  std::vector<InputFile> inputs;

  /// The report of 5.x is rounds of a fixed count, and perhaps the layers' times in each.
  bool in_rounds = false;
  std::int64_t rounds = 0;
  bool layers_in_rounds = false;

  /// That of later versions is one series after a warm-up.
  Repetition warm_up;
  Repetition timed;
  bool endless = false;
  int streams = 1;

  std::int64_t average_runs = 0;
  std::vector<double> percentiles;

  bool dump_profile = false;
  bool dump_output = false;
  bool dump_layers = false;
  bool dump_raw = false;
  std::string export_times;
  std::string export_profile;
  std::string export_output;
  std::string export_layers;

  std::vector<InputFile> references;
  AccuracyMeasure accuracy;
  std::optional<double> accuracy_threshold;

  std::vector<std::string> warnings;
};

/// The items of a list such as "a:file,'in:0':file", split at the last colon unless the name is quoted.
std::vector<InputFile> named_items(Flags& flags, std::string_view flag);

/// Comes after the flags that say what is kept of the run.
void read_precision(Flags& flags, TrtexecJob& job);

/// `in_rounds` selects the meanings that 5.x gives to the flags.
TrtexecJob read_trtexec_flags(Flags& flags, bool in_rounds);

}  // namespace strop::cli
