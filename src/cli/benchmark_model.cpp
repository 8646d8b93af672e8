#include "cli/benchmark_model.h"

#include <algorithm>
#include <cstdio>
#include <limits>

#include "base/error.h"
#include "base/file.h"
#include "cli/console.h"
#include "cli/dialects.h"
#include "engine/container.h"
#include "import/format.h"

namespace strop::cli {
namespace {

constexpr Flag kBenchmarkModelFlags[] = {
    {"graph", "FILE", "The model. A GraphDef selects TensorFlow's tool, and a TFLite file TFLite's"},
    {"num_threads", "N", "The most threads that a run uses (default: every core)"},
    {"use_gpu", "", "Runs on the first NVIDIA GPU, if it can be used"},
    {"input_layer", "A,B", "The inputs (default: the model's)"},
    {"input_layer_shape", "1,8,8,3:1,4", "Their shapes"},
    {"warmup_runs", "N", "The runs that are not counted (default: 1)"},
    {"num_runs", "N", "TFLite: at least so many runs (default: 50). TensorFlow: exactly so many"},
    {"run_delay", "SECONDS", "Rests between runs"},
    {"verbose", "", "Logs each step of the build"},

    {"min_secs", "SECONDS", "TFLite: runs for at least this long (default: 1)"},
    {"max_secs", "SECONDS", "TFLite: starts no run after this long (default: 150)"},
    {"warmup_min_secs", "SECONDS", "TFLite: warms up for at least this long (default: 0.5)"},
    {"run_frequency", "HZ", "TFLite: starts this many runs a second"},
    {"input_layer_value_range", "A,LOW,HIGH:...", "TFLite: fills inputs with whole numbers"},
    {"input_layer_value_files", "A:FILE,...", "TFLite: reads inputs as raw bytes"},
    {"output_filepath", "FILE", "TFLite: writes the outputs as raw bytes"},
    {"signature_to_run_for", "NAME", "TFLite: the signature to run"},
    {"enable_op_profiling", "", "TFLite: times each layer"},
    {"op_profiling_output_mode", "stdout|csv", "TFLite: the form of the layers' tables"},
    {"op_profiling_output_file", "FILE", "TFLite: where to write them"},
    {"profiling_output_csv_file", "FILE", "TFLite: the two above in one"},
    {"allow_fp16", "", "TFLite: permits fp16"},
    {"xnnpack_force_fp16", "", "TFLite: uses fp16 even where fp32 is quicker"},
    {"dry_run", "", "TFLite: stops after loading"},

    {"output_layer", "A,B", "TensorFlow: the tensors to compute (default: the model's outputs)"},
    {"input_layer_type", "float,int32", "TensorFlow: the inputs' types, which are checked"},
    {"input_layer_values", "1,2:3", "TensorFlow: the inputs' first values; the rest are 0"},
    {"max_num_runs", "N", "TensorFlow: at most so many runs in each pass (default: 1000)"},
    {"max_time", "SECONDS", "TensorFlow: at most so long for each pass (default: 10)"},
    {"inference_delay", "SECONDS", "TensorFlow: rests between runs"},
    {"inter_benchmark_delay", "SECONDS", "TensorFlow: rests between passes"},
    {"show_run_order", "", "TensorFlow: the table in run order (default: true)"},
    {"run_order_limit", "N", "TensorFlow: its rows (default: all)"},
    {"show_time", "", "TensorFlow: the table by time (default: true)"},
    {"time_limit", "N", "TensorFlow: its rows (default: 10)"},
    {"show_memory", "", "TensorFlow: the table by memory (default: true)"},
    {"memory_limit", "N", "TensorFlow: its rows (default: 10)"},
    {"show_type", "", "TensorFlow: the table by type (default: true)"},
    {"show_summary", "", "TensorFlow: the totals (default: true)"},
    {"show_sizes", "", "TensorFlow: each layer's outputs"},
    {"show_flops", "", "TensorFlow: the arithmetic"},
};

constexpr Excuse kBenchmarkModelExcuses[] = {
    {"gpu_* use_nnapi nnapi_* use_hexagon hexagon_* use_coreml coreml_*", "Strop has no such delegate"},
    {"use_xnnpack xnnpack_* external_delegate_path external_delegate_options require_full_delegation "
     "max_delegated_partitions min_nodes_per_partition delegate_serialize_dir delegate_serialize_token "
     "disable_delegate_clustering",
     "Strop has no delegates, and runs the whole model itself"},
    {"use_caching release_dynamic_tensors enable_builtin_cast_constant_cache "
     "optimize_memory_for_large_tensors max_profiling_buffer_entries allow_dynamic_profiling_buffer_increase",
     "it controls a part of TFLite that Strop does not have"},
    {"print_preinvoke_state print_postinvoke_state tensor_name_display_length tensor_type_display_length "
     "alloc_type_display_length",
     "`strop inspect` shows the layers and their tensors"},
    {"report_peak_memory_footprint memory_footprint_check_interval_ms",
     "the peak is always reported, from the kernel's own count"},
    {"list_signatures", "--signature_to_run_for lists them when it is given a name that the model lacks"},
    {"benchmark_name output_prefix", "Strop writes no test reports; `strop bench --json` writes the figures"},
};

constexpr Dialect kBenchmarkModel = {
    "benchmark_model", "Time a model, with the flags and reports of TFLite's or TensorFlow's benchmark_model",
    "  strop benchmark_model --graph=model.tflite --num_threads=4 --enable_op_profiling=true\n"
    "  strop benchmark_model --graph=frozen.pb --input_layer=x --input_layer_shape=1,224,224,3 "
    "--output_layer=y",
    kBenchmarkModelFlags, kBenchmarkModelExcuses};

/// Where the format belongs to neither tool, the flags decide.
bool wants_tensorflow(const Flags& flags, const std::string& model) {
  if (!is_engine_file(model)) {
    const Bytes content = map_file(model);
    const Format format = with_context(model, [&] { return detect_format(content.text()); });
    if (format == Format::graph_def || format == Format::tflite) {
      return format == Format::graph_def;
    }
  }
  return std::ranges::any_of(kBenchmarkModelFlags, [&](const Flag& flag) {
    return flag.meaning.starts_with("TensorFlow:") && flags.has(flag.name);
  });
}

}  // namespace

void read_input_shapes(Flags& flags, const std::vector<std::string>& names, Options& options) {
  if (!flags.has("input_layer_shape")) {
    return;
  }
  const std::string text = flags.text("input_layer_shape");
  const std::vector<std::string_view> shapes = split(text, ':');
  if (shapes.size() != names.size()) {
    throw UsageError(
        fmt::format("--input_layer_shape has {} shapes for {} inputs", shapes.size(), names.size()));
  }
  for (std::size_t index = 0; index < names.size(); ++index) {
    Shape& shape = options.shapes[names[index]];
    if (!shapes[index].empty()) {
      for (const std::string_view size : split(shapes[index], ',')) {
        shape.push_back(parse_integer("input_layer_shape", size));
      }
    }
  }
}

double read_or_none(Flags& flags, std::string_view name, double fallback) {
  return std::max(flags.number(name, fallback, std::numeric_limits<double>::lowest()), 0.0);
}

void report_unheeded(const Flags& flags, std::string_view tool) {
  const std::string reason = fmt::format("{}'s benchmark_model has no use for it with these flags", tool);
  std::ranges::for_each(flags.unheeded(reason), warn);
}

double mean_microseconds(const Series& series) {
  return series.runs.empty() ? 0 : summarize(series.latencies()).mean * 1e6;
}

int benchmark_model_main(std::span<const std::string> words) {
  if (asks_for_help(words)) {
    fmt::print("{}", help_of(kBenchmarkModel));
    return 0;
  }
  Flags flags(kBenchmarkModel, words);
  Arguments arguments = {.model = flags.text("graph"), .verbose = flags.enabled("verbose")};
  if (arguments.model.empty()) {
    throw UsageError("give a model with --graph=FILE");
  }
  std::vector<std::string> warnings;
  arguments.options.device = flags.enabled("use_gpu") ? gpu_if_usable("cuda", "use_gpu", warnings) : "cpu";
  std::ranges::for_each(warnings, warn);
  arguments.options.threads =
      static_cast<int>(std::max<std::int64_t>(flags.integer("num_threads", -1, -1), 0));
  if (wants_tensorflow(flags, arguments.model)) {
    benchmark_as_tensorflow(flags, arguments);
  } else {
    benchmark_as_tflite(flags, arguments);
  }
  return 0;
}

}  // namespace strop::cli
