#pragma once

// TensorFlow and TFLite each have a benchmark_model, with flags and reports that are alike but not the same.

#include <string>
#include <string_view>
#include <vector>

#include "cli/arguments.h"
#include "cli/flags.h"
#include "measure/harness.h"

namespace strop::cli {

void benchmark_as_tflite(Flags& flags, Arguments& arguments);
void benchmark_as_tensorflow(Flags& flags, Arguments& arguments);

/// Gives the shapes of --input_layer_shape to the inputs with these names, in order.
void read_input_shapes(Flags& flags, const std::vector<std::string>& names, Options& options);

/// Reads a count or a time for which the originals take -1, or anything below 0, to mean none.
double read_or_none(Flags& flags, std::string_view name, double fallback);

/// Warns of the flags that `tool` has not asked for.
void report_unheeded(const Flags& flags, std::string_view tool);

/// The mean of the runs, or 0 if there were none.
double mean_microseconds(const Series& series);

}  // namespace strop::cli
