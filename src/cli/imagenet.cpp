// jetson-inference's imagenet: its flags, its fixed recipes and its loop over pictures.

#include <glob.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdio>
#include <cstring>
#include <memory>

#include "base/error.h"
#include "base/stopwatch.h"
#include "classify/classifier.h"
#include "cli/arguments.h"
#include "cli/console.h"
#include "cli/dialects.h"
#include "cli/flags.h"
#include "cli/imagenet_log.h"
#include "cli/inputs.h"
#include "engine/devices.h"
#include "engine/network.h"
#include "engine/version.h"
#include "measure/harness.h"
#include "measure/layer_log.h"
#include "media/labels.h"
#include "report/table.h"

namespace strop::cli {
namespace {

constexpr auto kImagenetFlags = std::to_array<Flag>({
    {"model", "FILE", "An ONNX, TFLite, GraphDef, UFF or engine file"},
    {"network", "FILE", "The same, and wins over --model"},
    {"labels", "FILE", "The classes' names, one to a line"},
    {"input-blob", "NAME", "The input's name (default: the model's only one)"},
    {"output-blob", "NAME", "The output's name (default: the model's only one)"},
    {"topk", "N", "Report this many classes; 0 is all that reach the threshold (default: 1)"},
    {"threshold", "X", "The least confidence to report (default: 0.01)"},
    {"smoothing", "X", "Average over pictures: the newest one's weight, or a number of them"},
    {"device", "cpu|cuda[:N]", "Strop's own: where the network runs (default: cpu)"},
    {"precision", "P", "Strop's own: permits tf32, bf16, fp16 or fastest (default: fp32)"},
    {"profile", "", "Report each layer's time"},
    {"log-level", "LEVEL", "Below verbose, leaves out the log of the build (default: verbose)"},
});

constexpr auto kImagenetExcuses = std::to_array<Excuse>({
    {"prototxt", "Strop does not read Caffe models"},
    {"batch-size", "pictures run one at a time"},
    {"input-width input-height input-rate input-save input-codec input-decoder input-flip input-loop "
     "output-codec output-encoder output-save bitrate stun-server ssl-key ssl-cert headless",
     "there is no video and no window"},
    {"log-file verbose debug", "the log goes to standard output, and --log-level sets its detail"},
});

constexpr Dialect kImagenet = {
    .name = "imagenet",
    .about =
        "Classifies pictures as jetson-inference's imagenet does. After the flags comes a file, a folder or "
        "a pattern.",
    .examples =
        "  strop imagenet --model=resnet18.onnx --labels=labels.txt cat.jpg\n"
        "  strop imagenet --model=net.onnx --topK=3 --profile 'photos/*.jpg'",
    .flags = kImagenetFlags,
    .excuses = kImagenetExcuses};

struct ImagenetLine {
  std::vector<std::string> flags;
  std::vector<std::string> places;  ///< the input, and then the output
};

/// Names ignore case and take '_' for '-', and a value may be the next word.
ImagenetLine sort_imagenet_words(std::span<const std::string> words) {
  ImagenetLine line;
  for (std::size_t at = 0; at < words.size(); ++at) {
    const std::string& word = words[at];
    if (!word.starts_with("--")) {
      line.places.push_back(word);
      continue;
    }
    const std::size_t equals = std::min(word.find('='), word.size());
    std::string name = to_lower(word.substr(0, equals));
    std::ranges::replace(name, '_', '-');
    const auto* const flag = std::ranges::find(kImagenetFlags, name.substr(2), &Flag::name);
    const bool takes_next = equals == word.size() && at + 1 < words.size() && flag != kImagenetFlags.end() &&
                            !flag->value.empty();
    line.flags.push_back(name + (takes_next ? '=' + words[++at] : word.substr(equals)));
  }
  if (line.places.size() > 2) {
    throw UsageError("imagenet takes one input; give a folder, or put a pattern in quotes");
  }
  return line;
}

std::vector<std::filesystem::path> pictures_at(std::string place) {
  constexpr std::string_view kFileScheme = "file://";
  place.erase(0, place.starts_with(kFileScheme) ? kFileScheme.size() : 0);
  require(place.find("://") == std::string::npos && !place.starts_with("/dev/video"),
          "{} is a camera or a stream, and Strop reads picture files", place);
  std::vector<std::filesystem::path> paths = {place};
  if (std::error_code ignored; !std::filesystem::exists(place, ignored)) {
    glob_t matches = {};
    const std::unique_ptr<glob_t, void (*)(glob_t*)> release(&matches, globfree);
    require(glob(place.c_str(), 0, nullptr, &matches) == 0, "no file matches {}", place);
    paths.assign(matches.gl_pathv, matches.gl_pathv + matches.gl_pathc);
  }
  return gather_pictures(paths);
}

/// The original's, which go by the format alone. It reads neither engines that know better, nor 8-bit inputs.
Recipe fixed_recipe(const Engine& engine) {
  Recipe recipe = parse_recipe(engine.metadata());
  if (recipe.normalization) {
    return recipe;
  }
  recipe.filter = Filter::floor;
  if (size_of(engine.inputs().front().dtype) == 1) {
    return recipe;
  }
  if (engine.network().origin().format.starts_with("ONNX")) {
    recipe.normalization = parse_recipe(expand_recipe({{"recipe", "imagenet"}})).normalization;
  } else {
    recipe.blue_first = true;
    recipe.normalization = Normalization{.mean = {104.00698793, 116.66876762, 122.67891434}};
  }
  return recipe;
}

Engine load_for_blobs(const std::string& model, Options options, const std::string& input,
                      const std::string& output) {
  Engine engine = Engine::load(model, options);
  const Ports& ports = engine.network().ports();
  std::string outputs;
  for (const TensorInfo& port : ports.outputs) {
    outputs += "\n  " + to_string(port);
  }
  try {
    if (ports.inputs.size() != 1) {
      ports.refuse("a classifier has one input");
    }
    if (!input.empty()) {
      ports.input_index(input);
    }
    if (output.empty() || (ports.outputs.size() == 1 && ports.outputs.front().name == output)) {
      return engine;
    }
    options.outputs = {output};
    return Engine::load(model, options);
  } catch (const Error& error) {
    fail("{}\nThe model gives{}", error.what(), outputs);
  }
}

/// Runs pictures one after another, timing each stage.
class ImagenetSession {
 public:
  ImagenetSession(std::string model, const Engine& engine, Flags& flags)
      : model_(std::move(model)),
        classifier_(engine, fixed_recipe(engine)),
        input_(classifier_.preprocessor().prepare({Tensor::zeros(DType::u8, {1, 1, 1})})),
        harness_(engine, {&input_, 1}),
        cutoff_{flags.integer("topk", 1, std::numeric_limits<int>::min()), flags.number("threshold", 0.01)},
        profiles_(flags.enabled("profile")) {
    const double smoothing = flags.number("smoothing", 0);
    newest_weight_ = smoothing == 0 ? 1 : std::min(smoothing, 1 / smoothing);
    harness_.repeat({});  // so that the first picture's time is not that of warming up
    tell_bindings(engine.network().device(),
                  {{{"input", engine.inputs().front(), input_},
                    {"output", engine.outputs().front(), harness_.outputs().front()}}});
    tell_as_trt("preprocessing: " + to_string(classifier_.preprocessor().recipe()));
  }

  void classify(const std::filesystem::path& path) {
    const Picture picture = classifier_.preprocessor().read(path);
    fmt::print("[image]  loaded '{}'  ({}x{}, {} channels)\n", printable(path), picture.extent().width,
               picture.extent().height, picture.channels());
    const Stopwatch clock;
    std::memcpy(input_.data(), classifier_.preprocessor().prepare(picture).data(), input_.byte_size());
    const double prepared = clock.seconds();
    LayerLog log;
    profiles_ ? harness_.repeat({}, log) : harness_.repeat({});
    const double ran = clock.seconds();
    smooth(classifier_.probabilities(harness_.outputs().front(), 0));
    const std::vector<Prediction> predictions = classifier_.rank(smoothed_, cutoff_);
    const double ranked = clock.seconds();

    if (profiles_) {
      tell_layer_times(log);
    }
    for (const Prediction& prediction : predictions) {
      fmt::print("imagenet:  {:.5f}% class #{} ({})\n", 100 * prediction.probability, prediction.index,
                 printable(prediction.label));
    }
    tell_stage_times(model_, {prepared, ran - prepared, ranked - ran, 0, ranked});
  }

 private:
  void smooth(const std::vector<float>& newest) {
    if (smoothed_.size() != newest.size()) {
      smoothed_ = newest;
    }
    for (std::size_t index = 0; index < newest.size(); ++index) {
      smoothed_[index] =
          static_cast<float>(newest_weight_ * newest[index] + (1 - newest_weight_) * smoothed_[index]);
    }
  }

  std::string model_;
  Classifier classifier_;
  Tensor input_;  ///< which the harness shares
  Harness harness_;
  Cutoff cutoff_;
  bool profiles_;
  double newest_weight_ = 1;
  std::vector<float> smoothed_;
};

std::string model_of(Flags& flags) {
  std::string model = flags.text("network", flags.text("model"));
  if (model.empty()) {
    throw UsageError("give --model=FILE; Strop has no built-in networks");
  }
  std::error_code ignored;
  require(!flags.has("network") || std::filesystem::exists(model, ignored),
          "there is no file {}, and Strop has no built-in networks; give --model=FILE instead", model);
  return model;
}

Engine load_as_imagenet(const std::string& model, Flags& flags) {
  const std::string labels = flags.text("labels");
  const std::string input = flags.text("input-blob");
  const std::string output = flags.text("output-blob");
  const std::string level = flags.text("log-level", "verbose");
  const auto quoted = [](const std::string& name) {
    return name.empty() ? "(the only one)" : "'" + name + "'";
  };
  fmt::print(
      "imageNet -- loading classification network model from:\n"
      "         -- prototxt     (null)\n"
      "         -- model        {}\n"
      "         -- class_labels {}\n"
      "         -- input_blob   {}\n"
      "         -- output_blob  {}\n"
      "         -- batch_size   1\n\n",
      model, labels.empty() ? "(null)" : labels, quoted(input), quoted(output));
  tell_as_trt(fmt::format("Strop version {}", version()));

  Options options = {.precision = to_lower(flags.text("precision", "fp32")),
                     .device = to_lower(flags.text("device", "cpu")),
                     .warn = tell_as_trt};
  if (!labels.empty()) {
    store_labels(read_labels(labels), options.metadata);
  }
  if (level == "verbose" || level == "debug") {
    options.log = tell_as_trt;
  }
  std::string precision = options.precision;
  std::ranges::transform(precision, precision.begin(),
                         [](unsigned char letter) { return std::toupper(letter); });
  const std::string_view device = kind_of(find_device(options.device));
  tell_as_trt(fmt::format("selecting precision for {}: {}", device, precision));
  tell_as_trt(fmt::format("device {}, loading {}", device, model));
  const Stopwatch stopwatch;
  Engine engine = load_for_blobs(model, options, input, output);
  tell_as_trt("detected model format - " + engine.network().origin().format);
  if (options.log) {
    tell_layers(engine, stopwatch.seconds());
  }
  tell_as_trt(fmt::format("device {}, {} loaded on {}", device, model, describe_device(engine)));
  return engine;
}

}  // namespace

int imagenet_main(std::span<const std::string> words) {
  if (asks_for_help(words)) {
    fmt::print("{}", help_of(kImagenet));
    return 0;
  }
  const ImagenetLine line = sort_imagenet_words(words);
  Flags flags(kImagenet, line.flags);
  const std::string model = model_of(flags);
  const std::vector<std::filesystem::path> paths =
      line.places.empty() ? std::vector<std::filesystem::path>() : pictures_at(line.places.front());

  const Engine engine = load_as_imagenet(model, flags);
  ImagenetSession session(model, engine, flags);
  tell_as_trt(
      fmt::format("imageNet -- loaded {} class info entries", stored_labels(engine.metadata()).size()));
  tell_as_trt(fmt::format("imageNet -- {} initialized.", model));

  std::vector<std::string> warnings = flags.unheeded("");
  if (line.places.empty()) {
    warnings.emplace_back("no picture is given, and Strop has no camera.");
  } else if (line.places.size() == 2) {
    warnings.push_back(fmt::format("{} is not written: Strop draws no pictures.", line.places.back()));
  }
  std::ranges::for_each(warnings, warn);
  for (const std::filesystem::path& path : paths) {
    session.classify(path);
  }
  return 0;
}

}  // namespace strop::cli
