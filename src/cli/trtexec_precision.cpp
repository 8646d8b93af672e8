// trtexec's flags for precision.

#include "base/error.h"
#include "cli/trtexec_flags.h"

namespace strop::cli {
namespace {

/// Made-up ranges may serve a run of which nothing is kept but times.
bool is_only_timed(const TrtexecJob& job) {
  return job.save_engine.empty() && !job.dump_output && !job.dump_raw && job.export_output.empty() &&
         job.references.empty();
}

void read_layer_precisions(Flags& flags, TrtexecJob& job) {
  const std::string constraints = flags.text("precisionConstraints", "none");
  if (constraints != "none" && constraints != "obey" && constraints != "prefer") {
    throw UsageError(fmt::format("--precisionConstraints takes none, obey or prefer, not '{}'", constraints));
  }
  const std::vector<InputFile> layers = named_items(flags, "layerPrecisions");
  if (constraints == "none" && !layers.empty()) {
    job.warnings.emplace_back(
        "--layerPrecisions does not apply: it needs --precisionConstraints=obey or prefer.");
    return;
  }
  for (const InputFile& layer : layers) {
    job.arguments.options.layer_precisions.push_back({layer.name, layer.path});
  }
}

}  // namespace

void read_precision(Flags& flags, TrtexecJob& job) {
  Options& options = job.arguments.options;
  flags.enabled("noTF32");  // which is never used unasked
  const bool best = flags.enabled("best");
  const bool fp16 = flags.enabled("fp16");
  const bool bf16 = flags.enabled("bf16");
  if (best || (fp16 && bf16)) {
    options.precision = "fastest";
  } else if (fp16 || bf16) {
    options.precision = fp16 ? "fp16" : "bf16";
  }
  options.sample_path = flags.text("samples");
  options.timing_only = is_only_timed(job);

  const bool has_data = flags.has("calib") || flags.has("samples");
  if (flags.enabled("int8") || (best && (has_data || options.timing_only))) {
    options.precision = "int8+" + options.precision;
    options.calibration = flags.text("calib");
    options.save_calibration = flags.text("calibOut");
  } else if (best) {
    job.warnings.emplace_back("--best leaves out int8, which has neither --calib nor --samples.");
  }
  read_layer_precisions(flags, job);
}

}  // namespace strop::cli
