#include "cli/trtexec_flags.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/error.h"
#include "base/text.h"
#include "cli/dialects.h"
#include "engine/precision_request.h"

namespace strop::cli {
namespace {

constexpr Flag kTrtexecFlags[] = {
    {"onnx", "FILE", "The model; any of Strop's formats will do"},
    {"uff", "FILE", "A UFF model; selects the report of 5.x"},
    {"loadEngine", "FILE", "One of Strop's engines"},
    {"uffInput", "NAME,C,H,W", "An input of the UFF model (default: those it declares)"},
    {"uffNHWC", "", "--uffInput gives H,W,C"},
    {"output", "NAME[,NAME]", "The tensors to compute (default: the model's outputs)"},
    {"batch", "N", "The first size of the inputs, where it is open (default: 1)"},
    {"shapes", "NAME:1x3x8x8,...", "The shapes of the inputs; a name may have one *"},
    {"minShapes", "NAME:SHAPE,...", "With the next two, a range of shapes"},
    {"optShapes", "NAME:SHAPE,...", "The shapes to tune for"},
    {"maxShapes", "NAME:SHAPE,...", "The largest shapes"},
    {"workspace", "MIB", "Limits each layer's scratch memory"},
    {"memPoolSize", "workspace:SIZE", "The same, in MiB or with B, K, M or G"},
    {"builderOptimizationLevel", "0..5",
     "0 times no tactics, and each level doubles the time for it (default: 3)"},
    {"timingCacheFile", "FILE", "Reads and updates this file of timings"},
    {"noBuilderCache", "", "Neither reads nor writes the cache folder"},
    {"device", "N|cuda[:N]|cpu", "Runs on GPU N if it can be used, or on the device named (default: cpu)"},
    {"fp16", "", "Permits fp16"},
    {"bf16", "", "Permits bf16; with --fp16, the quicker of the two"},
    {"int8", "", "Permits int8; without --calib or --samples, only for timing"},
    {"best", "", "Permits the quickest float precision, and int8 as far as --int8 would"},
    {"noTF32", "", "Changes nothing, since fp32 means fp32"},
    {"calib", "FILE", "Reads int8's ranges: TensorRT's calibration cache, or Strop's file"},
    {"calibOut", "FILE", "Writes int8's ranges as Strop's file"},
    {"samples", "FOLDER", "Strop's own: .npy or .npz files to calibrate and check on"},
    {"precisionConstraints", "none|obey|prefer", "Whether --layerPrecisions counts (default: none)"},
    {"layerPrecisions", "NAME:TYPE,...", "Forces precisions; a name may have one *, and later entries win"},
    {"saveEngine", "FILE", "Writes the engine"},
    {"skipInference", "", "Stops after the build"},
    {"buildOnly", "", "The same"},
    {"timeDeserialize", "", "The same, having timed the load"},
    {"loadInputs", "NAME:FILE,...", "Reads inputs as raw bytes (default: made-up values)"},
    {"report", "5|10", "The version whose runs and report to follow (default: 5 with --uff, else 10)"},
    {"iterations", "N", "At least so many runs; in 5.x, exactly so many rounds (default: 10)"},
    {"avgRuns", "N", "The runs in each line of averages (default: 10)"},
    {"warmUp", "MS", "Runs untimed for this long first (default: 200)"},
    {"duration", "SECONDS", "Runs for at least this long; -1 is until stopped (default: 3)"},
    {"idleTime", "MS", "Rests between runs"},
    {"infStreams", "N", "Runs this many callers at once"},
    {"streams", "N", "The same"},
    {"percentile", "P[,P]", "The percentiles to report (default: 90,95,99; in 5.x, 99)"},
    {"dumpLayerTime", "", "In 5.x, prints the layers' times in each round (default: true with --uff)"},
    {"dumpProfile", "", "Prints the layers' times, from runs of their own"},
    {"dumpOutput", "", "Prints the outputs"},
    {"dumpLayerInfo", "", "Prints the layers"},
    {"dumpRawBindingsToFile", "", "Writes the inputs and outputs as raw bytes, in the current folder"},
    {"exportTimes", "FILE", "Writes each run's times as JSON"},
    {"exportProfile", "FILE", "Writes the layers' times as JSON"},
    {"exportOutput", "FILE", "Writes the outputs as JSON"},
    {"exportLayerInfo", "FILE", "Writes the layers as JSON"},
    {"loadRefOutputs", "NAME:FILE,...", "Compares outputs with these raw bytes"},
    {"accuracyAlgorithm", "l0|l1|l2|lInf|cos", "How to measure the difference (default: l0)"},
    {"atol", "X", "The absolute tolerance of l0 (default: 1e-5)"},
    {"rtol", "X", "The relative tolerance of l0 (default: 1e-5)"},
    {"accuracyThreshold", "X", "Fails if a difference is larger"},
    {"verbose", "", "Logs each step of the build"},
};

constexpr Excuse kTrtexecExcuses[] = {
    {"fp8 int4", "Strop has no such precision"},
    {"stronglyTyped layerOutputTypes", "Strop chooses the types of the tensors between layers itself"},
    {"calibProfile minShapesCalib optShapesCalib maxShapesCalib",
     "calibration takes the shapes of its samples"},
    {"useDLACore allowGPUFallback buildDLAStandalone layerDeviceTypes", "Strop has no back end for the DLA"},
    {"useSpinWait noSpinWait useCudaGraph noCudaGraph useManagedMemory sleepTime maxAuxStreams "
     "persistentCacheRatio allowWeightStreaming weightStreamingBudget allocationStrategy",
     "Strop manages a GPU's graphs, streams and memory itself"},
    {"noDataTransfers includeDataTransfers exposeDMA",
     "the latency includes the copies, and the compute time does not"},
    {"plugins staticPlugins dynamicPlugins setPluginsToSerialize ignoreParsedPluginLibs pluginInstanceNorm "
     "pi",
     "TensorRT's plug-ins do not fit Strop, whose own commands take --plugin"},
    {"safe consistency restricted refit dumpRefit timeRefit refitFromOnnx stripWeights stripAllWeights "
     "weightless "
     "directIO preview useRuntime leanDLLPath excludeLeanRuntime tempdir tempfileControls noCompilationCache "
     "runtimePlatform versionCompatible vc hardwareCompatibilityLevel getPlanVersionOnly monitorMemory "
     "asyncFileReader",
     "it controls a part of TensorRT that Strop does not have"},
    {"avgTiming minTiming heuristic maxTactics tacticSources sparsity errorOnTimingCacheMiss "
     "tilingOptimizationLevel "
     "l2LimitForTiling tuneBuildRoutes tuneBuildRouteFile setBuildRoute helpBuildRoute tuningSearch "
     "tuningTimeOut "
     "tuningCacheFile continue dryRun saveAllEngines",
     "Strop's tuner is steered by --builderOptimizationLevel alone"},
    {"inputIOFormats outputIOFormats", "inputs and outputs keep the model's own types and layout"},
    {"maxBatch explicitBatch", "a batch is a size like any other, which --batch or --shapes sets"},
    {"profile useProfile dumpOptimizationProfile",
     "an input has one range of shapes, the last that is given"},
    {"markDebug saveDebugTensors saveAllDebugTensors markUnfusedTensorsAsDebugTensors",
     "name inner tensors with --output instead"},
    {"threads", "every stream has a thread of its own already"},
    {"separateProfileRun", "a profile always has runs of its own"},
    {"profilingVerbosity", "layers are always described in detail"},
    {"input", "inputs are found in the model"},
    {"deploy model engine refPair", "it is refused"},
};

/// Flags without which the run would mean something else, so that a warning is not enough.
constexpr Excuse kTrtexecRefusals[] = {
    {"deploy", "Strop does not read Caffe models; convert the model to ONNX"},
    {"model", "Strop does not read Caffe models; give others with --onnx or --uff"},
    {"engine", "use --saveEngine or --loadEngine"},
    {"refPair", "give one set of inputs and references to each run"},
};

std::map<std::string, Shape> named_shapes(Flags& flags, std::string_view flag, const std::string& model) {
  std::map<std::string, Shape> shapes;
  for (const auto& [pattern, text] : named_items(flags, flag)) {
    const Shape shape = text.empty() ? Shape() : parse_shape(text);
    if (pattern.find('*') == std::string::npos) {
      shapes[pattern] = shape;
      continue;
    }
    bool matched = false;
    for (const std::string& name : input_names_of(model)) {
      if (fits_pattern(pattern, name)) {
        shapes.try_emplace(name, shape);
        matched = true;
      }
    }
    require(matched, "no input of {} fits '{}'", model, pattern);
  }
  return shapes;
}

void read_shapes(Flags& flags, TrtexecJob& job) {
  Options& options = job.arguments.options;
  const std::string& model = job.arguments.model;
  const std::map<std::string, Shape> least = named_shapes(flags, "minShapes", model);
  const std::map<std::string, Shape> most = named_shapes(flags, "maxShapes", model);
  for (const auto& [name, opt] : named_shapes(flags, "optShapes", model)) {
    if (least.contains(name) && most.contains(name)) {
      options.ranges[name] = {least.at(name), opt, most.at(name)};
    } else {
      options.shapes[name] = opt;
    }
  }
  if (least.size() != options.ranges.size() || most.size() != options.ranges.size()) {
    throw UsageError("give an input all of --minShapes, --optShapes and --maxShapes, or --optShapes alone");
  }
  for (const auto& [name, shape] : named_shapes(flags, "shapes", model)) {
    if (options.ranges.contains(name)) {
      job.shapes_in_ranges[name] = shape;
    } else {
      options.shapes[name] = shape;
    }
  }

  for (const std::string& input : flags.all("uffInput")) {
    const std::vector<std::string_view> fields = split(input, ',');
    if (fields.size() != 4) {
      throw UsageError(fmt::format("--uffInput takes NAME,C,H,W, not '{}'", input));
    }
    Shape& shape = options.shapes[std::string(fields[0])] = {job.batch.value_or(1)};
    for (const std::string_view size : std::span(fields).subspan(1)) {
      shape.push_back(parse_integer("uffInput", size, 1));
    }
    if (flags.enabled("uffNHWC")) {
      std::rotate(shape.begin() + 1, shape.end() - 1, shape.end());
    }
  }
}

/// Reads mebibytes, or a number with a unit.
std::size_t parse_memory(std::string_view flag, std::string_view text) {
  constexpr double kMostUnits = 1e9;
  const std::size_t unit = text.empty() ? std::string_view::npos : std::string_view("BKMG").find(text.back());
  const bool has_unit = unit != std::string_view::npos;
  const double count = parse_number(flag, text.substr(0, text.size() - (has_unit ? 1 : 0)), 0);
  const double bytes = std::ldexp(count, has_unit ? 10 * static_cast<int>(unit) : 20);
  return static_cast<std::size_t>(std::min(bytes, std::ldexp(kMostUnits, 30)));
}

void read_build(Flags& flags, TrtexecJob& job) {
  Options& options = job.arguments.options;
  options.outputs = flags.list("output");
  job.arguments.verbose = flags.enabled("verbose");
  if (flags.has("workspace")) {
    options.workspace_limit = parse_memory("workspace", flags.text("workspace"));
  }
  for (const auto& [pool, size] : named_items(flags, "memPoolSize")) {
    if (pool == "workspace") {
      options.workspace_limit = parse_memory("memPoolSize", size);
    } else {
      job.warnings.push_back(
          fmt::format("--memPoolSize={} does not apply: the only pool is workspace.", pool));
    }
  }
  constexpr int kUsualLevel = 3;
  const std::int64_t level =
      parse_integer("builderOptimizationLevel", flags.text("builderOptimizationLevel", "3"), 0, 5);
  options.tune = level > 0;
  options.tune_budget = std::ldexp(options.tune_budget, static_cast<int>(level) - kUsualLevel);
  options.timing_cache = flags.text("timingCacheFile");
  options.cache = !flags.enabled("noBuilderCache");
  job.save_engine = flags.text("saveEngine");
  for (const std::string_view flag : {"skipInference", "buildOnly", "timeDeserialize"}) {
    job.skip_inference |= flags.enabled(flag);
  }
  job.dump_layers = flags.enabled("dumpLayerInfo");
  job.export_layers = flags.text("exportLayerInfo");
}

void read_runs(Flags& flags, TrtexecJob& job) {
  job.inputs = named_items(flags, "loadInputs");
  job.average_runs = flags.integer("avgRuns", 10, 1);
  const std::int64_t iterations = flags.integer("iterations", 10);
  for (const std::string& percentile : flags.list("percentile")) {
    job.percentiles.push_back(parse_number("percentile", percentile, 0, 100));
  }
  if (job.percentiles.empty()) {
    job.percentiles = job.in_rounds ? std::vector<double>{99} : std::vector<double>{90, 95, 99};
  }
  job.timed.pause = flags.number("idleTime", 0) / 1e3;
  if (job.in_rounds) {
    if (job.percentiles.size() > 1) {
      throw UsageError("the report of 5.x has one percentile; give --report=10 for more");
    }
    job.rounds = std::max<std::int64_t>(iterations, 1);
    job.timed.least_runs = job.average_runs;
    job.layers_in_rounds = flags.enabled("dumpLayerTime", flags.has("uff"));
    return;
  }
  job.warm_up = {.least_runs = 0, .least_seconds = flags.number("warmUp", 200) / 1e3};
  job.timed.least_runs = std::max<std::int64_t>(iterations, 1);
  job.timed.least_seconds = flags.number("duration", 3, -1);
  job.endless = job.timed.least_seconds < 0;
  job.streams = static_cast<int>(flags.integer("infStreams", flags.integer("streams", 1, 1), 1));
  job.dump_profile = flags.enabled("dumpLayerTime");
}

void read_results(Flags& flags, TrtexecJob& job) {
  job.dump_profile |= flags.enabled("dumpProfile");
  job.dump_output = flags.enabled("dumpOutput");
  job.dump_raw = flags.enabled("dumpRawBindingsToFile");
  job.export_times = flags.text("exportTimes");
  job.export_profile = flags.text("exportProfile");
  job.export_output = flags.text("exportOutput");
  job.references = named_items(flags, "loadRefOutputs");
  if (job.references.empty()) {
    return;
  }
  job.accuracy = {flags.text("accuracyAlgorithm", "l0"), flags.number("atol", 1e-5),
                  flags.number("rtol", 1e-5)};
  if (std::ranges::count(kAccuracyMeasures, job.accuracy.name) == 0) {
    throw UsageError(
        fmt::format("--accuracyAlgorithm takes l0, l1, l2, lInf or cos, not '{}'", job.accuracy.name));
  }
  if (flags.has("accuracyThreshold")) {
    job.accuracy_threshold = flags.number("accuracyThreshold", 0);
  }
}

}  // namespace

std::vector<InputFile> named_items(Flags& flags, std::string_view flag) {
  std::vector<InputFile> items;
  for (const std::string& item : flags.list(flag)) {
    const bool quoted = item.starts_with('\'');
    const std::size_t end = quoted ? item.find("':", 1) : item.rfind(':');
    if (end == std::string::npos) {
      throw UsageError(fmt::format("--{} takes NAME:VALUE, not '{}'", flag, item));
    }
    const std::size_t quote = quoted ? 1 : 0;
    items.push_back({item.substr(quote, end - quote), item.substr(end + quote + 1)});
  }
  return items;
}

const Dialect& trtexec_dialect() {
  static constexpr Dialect kDialect = {
      "trtexec", "Build and time a model, with the flags and reports of TensorRT's trtexec",
      "  strop trtexec --onnx=model.onnx --shapes=image:8x3x224x224 --dumpProfile --exportTimes=times.json\n"
      "  strop trtexec --uff=model.uff --uffInput=input_1,3,64,64 --output=out/Softmax",
      kTrtexecFlags, kTrtexecExcuses};
  return kDialect;
}

TrtexecJob read_trtexec_flags(Flags& flags, bool in_rounds) {
  for (const Excuse& refusal : kTrtexecRefusals) {
    if (flags.has(refusal.names)) {
      throw UsageError(fmt::format("--{} cannot be used: {}", refusal.names, refusal.reason));
    }
  }
  TrtexecJob job = {.in_rounds = in_rounds};
  // An engine wins, as it does in the original, and the other sources are then reported.
  for (const std::string_view source : {"loadEngine", "uff", "onnx"}) {
    job.arguments.model = job.arguments.model.empty() ? flags.text(source) : job.arguments.model;
  }
  if (job.arguments.model.empty()) {
    throw UsageError("give a model with --onnx, --uff or --loadEngine");
  }
  if (flags.has("batch")) {
    job.batch = flags.integer("batch", 1, 1);
  }
  const std::string device = flags.text("device", "cpu");
  job.arguments.options.device =
      number_in<int>(device) ? gpu_if_usable("cuda:" + device, "device", job.warnings) : device;
  read_shapes(flags, job);
  read_build(flags, job);
  if (!job.skip_inference) {
    read_runs(flags, job);
    read_results(flags, job);
  }
  if (!flags.has("loadEngine")) {
    read_precision(flags, job);
  }
  const bool lacks_version = in_rounds && !job.skip_inference;
  for (std::string& sentence :
       flags.unheeded(lacks_version ? "the other flags, or the report of 5.x, leave it no use (see --report)"
                                    : "the other flags leave it no use")) {
    job.warnings.push_back(std::move(sentence));
  }
  return job;
}

}  // namespace strop::cli
