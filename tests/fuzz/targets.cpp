#include "fuzz/targets.h"

#include <protozero/pbf_writer.hpp>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <ostream>

#include "base/convert.h"
#include "base/error.h"
#include "base/file.h"
#include "base/hash.h"
#include "engine/cache.h"
#include "engine/container.h"
#include "engine/network.h"
#include "fuzz/engine_files.h"
#include "import/format.h"
#include "media/npy.h"
#include "media/npz.h"
#include "strop/engine.h"
#include "support/scratch.h"

namespace strop::fuzz {
namespace {

namespace fs = std::filesystem;

fs::path scratch_file(const std::string& name) {
  static const testing::Scratch scratch;
  return scratch / name;
}

/// Beside the file lies weights.bin, for a model with external data.
fs::path written(std::string_view content) {
  constexpr std::size_t kExternalBytes = 256;
  [[maybe_unused]] static const bool has_external_data = [] {
    write_bytes(scratch_file("weights.bin"), std::string(kExternalBytes, '>'));
    return true;
  }();
  fs::path path = scratch_file("input");
  write_bytes(path, content);
  return path;
}

Options plain_options() {
  return {.threads = 1, .seed = 1, .tune = false, .cache = false};
}

// Running ------------------------------------------------------------------------------------------------

bool is_quick_to_run(const Network& network) {
  constexpr double kMostWork = 2e7;
  double work = 0;
  for (const Layer& layer : network.layers()) {
    work += layer.flops + static_cast<double>(layer.activation_bytes);
  }
  return work <= kMostWork;
}

/// A small input that repeats `values`.
Tensor input_for(const TensorInfo& port, std::span<const double> values) {
  constexpr std::int64_t kOpenSize = 4;
  constexpr std::int64_t kLargestInput = 1 << 18;
  Shape shape = port.range ? port.range->opt : port.shape.value_or(Shape{2, 3});
  std::ranges::replace(shape, kAnySize, kOpenSize);
  require(element_count(shape) <= kLargestInput, "the input is too large to try");
  const Tensor input(DType::f64, shape);
  std::size_t next = 0;
  std::ranges::generate(input.values<double>(), [&] { return values[next++ % values.size()]; });
  return convert(input, port.dtype);
}

/// A valid model may loop for ever, which is no fault of Strop's so long as it can be cancelled.
void run_briefly(const Engine& engine, std::span<const Tensor> inputs) {
  constexpr int kMostPolls =
      2000;  // A trip is one, and a run that must first build takes some for each node.
  const CancelScope scope([polls = 0]() mutable { return ++polls > kMostPolls; });
  try {
    engine.run(inputs);
  } catch (const Error&) {
    // The file was taken, though these inputs are not.
  } catch (const Cancelled&) {
    // More trips would show nothing new.
  }
}

/// Runs on values that make valid indices, and then on ones that do not.
void run(const Engine& engine) {
  constexpr std::array kTame = {1.0, 0.25, 1.5};
  constexpr std::array<double, 7> kWild = {1e30, -3, NAN, 2147483647, -HUGE_VAL, 0, -1e9};
  for (const std::span<const double> values : {std::span<const double>(kTame), {kWild}}) {
    std::vector<Tensor> inputs;
    for (const TensorInfo& port : engine.inputs()) {
      inputs.push_back(input_for(port, values));
    }
    if (is_quick_to_run(engine.network())) {
      run_briefly(engine, inputs);
    }
  }
}

// The targets --------------------------------------------------------------------------------------------

template <Format format>
void use_model(std::string_view content) {
  require(detect_format(content) == format, "it is for another target");
  run(Engine::load(written(content), plain_options()));
}

/// From memory, where the sanitizer knows the end of the file, as it does not that of a mapping.
void use_engine(std::string_view content) {
  const std::string file = for_this_build(content);
  require(is_engine_content(std::as_bytes(std::span(file))), "it is for another target");
  run(Engine::load(std::as_bytes(std::span(file)), plain_options()));
}

void use_npy(std::string_view content) {
  if (is_npz(content)) {
    const Npz archive(read_file(written(content)));
    for (const std::string& name : archive.names()) {
      archive.array(name);
    }
  } else {
    write_npy(scratch_file("copy.npy"), read_npy(written(content)));
  }
}

std::string field(std::uint32_t number, const std::string& content) {
  std::string bytes;
  protozero::pbf_writer(bytes).add_string(number, content);
  return bytes;
}

std::string field(std::uint32_t number, std::int64_t value) {
  std::string bytes;
  protozero::pbf_writer(bytes).add_int64(number, value);
  return bytes;
}

/// The model whose entries the cache holds: one ONNX convolution, which has tactics to choose from.
fs::path cached_model() {
  constexpr std::int64_t kFloat = 1;
  const auto size = [](std::int64_t count) { return field(1, field(1, count)); };
  const std::string node = field(1, "x") + field(1, "w") + field(2, "y") + field(4, "Conv");
  const std::string weights = field(1, 4) + field(1, 8) + field(1, 3) + field(1, 3) + field(2, kFloat) +
                              field(8, "w") + field(9, std::string(sizeof(float) * 4 * 8 * 3 * 3, '>'));
  const std::string type = field(1, field(1, kFloat) + field(2, size(1) + size(8) + size(8) + size(8)));
  const std::string graph = field(1, node) + field(5, weights) + field(11, field(1, "x") + field(2, type)) +
                            field(12, field(1, "y"));
  fs::path path = scratch_file("model.onnx");
  write_bytes(path, field(1, 9) + field(7, graph) + field(8, field(2, 17)));
  return path;
}

Options options_with_cache() {
  setenv("STROP_CACHE_DIR", scratch_file("cache").c_str(), 1);
  Options options = plain_options();
  options.cache = true;
  return options;
}

Options options_with_timings(const fs::path& file, double seconds) {
  Options options = plain_options();
  options.tune = true;
  options.tune_budget = seconds;
  options.timing_cache = file;
  return options;
}

fs::path cache_entry() {
  Engine::load(cached_model(), options_with_cache());
  return Cache::of_user().entries().at(0).path;
}

/// Takes the place of the cache's engine, or else of its timings, whose first line vouches for the rest.
void use_cache(std::string_view content) {
  constexpr std::string_view kHeading = "strop timings 1 ";
  if (content.starts_with(kHeading)) {
    const std::string_view lines = content.substr(content.find('\n') + 1);
    const fs::path file = written(fmt::format("{}{}\n{}", kHeading, fingerprint(lines), lines));
    run(Engine::load(cached_model(), options_with_timings(file, 0)));
  } else {
    static const fs::path entry = cache_entry();
    write_bytes(entry, for_this_build(content));
    run(Engine::load(cached_model(), options_with_cache()));
  }
}

/// `variety` decides the precision, and so which tactics and packed weights the engine has.
std::string engine_of(const fs::path& model, std::uint64_t variety) {
  constexpr std::array kPrecisions = {"fp32", "fp32", "bf16", "fp16"};
  Options options = plain_options();
  options.precision = kPrecisions[variety % kPrecisions.size()];
  options.strict_precision = options.precision != "fp32";
  options.guard = false;
  const std::vector<std::byte> file = Engine::load(written(read_file(model).text()), options).to_bytes();
  return for_any_build(Bytes{file}.text());
}

}  // namespace

std::span<const Target> all_targets() {
  static constexpr auto kTargets = std::to_array<Target>({
      {"onnx", Encoding::protocol_buffer, use_model<Format::onnx>},
      {"tflite", Encoding::plain, use_model<Format::tflite>},
      {"graph_def", Encoding::protocol_buffer, use_model<Format::graph_def>},
      {"uff", Encoding::protocol_buffer, use_model<Format::uff>},
      {"engine", Encoding::engine, use_engine},
      {"npy", Encoding::plain, use_npy},
      {"cache", Encoding::engine, use_cache},
  });
  return kTargets;
}

bool accepts(const Target& target, std::string_view content) {
  try {
    target.use(content);
    return true;
  } catch (const Error&) {
    return false;
  }
}

void add_engines_and_caches(const fs::path& corpus) {
  constexpr std::size_t kEnginesForEachEntry = 20;
  fs::create_directories(corpus / "engine");
  fs::create_directories(corpus / "cache");
  std::size_t count = 0;
  for (const std::string format : {"onnx", "tflite", "graph_def", "uff"}) {
    for (const fs::path& model : fs::directory_iterator(corpus / format)) {
      const std::string name = format + "-" + model.filename().string();
      try {
        const std::string engine = engine_of(model, checksum(name));
        write_bytes(corpus / "engine" / name, engine);
        if (count++ % kEnginesForEachEntry == 0) {
          write_bytes(corpus / "cache" / name, engine);
        }
      } catch (const Error&) {
        // A model that is refused is a seed for its own target alone.
      }
    }
  }
  write_bytes(corpus / "cache" / "engine", for_any_build(read_file(cache_entry()).text()));
  Engine::load(cached_model(), options_with_timings(corpus / "cache" / "timings", 1));
}

void write_bytes(const fs::path& path, std::string_view content) {
  write_file(path, [&](std::ostream& out) { out << content; });
}

}  // namespace strop::fuzz
