#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "strop/cancel.h"
#include "strop/error.h"
#include "strop/export.h"
#include "strop/precision.h"
#include "strop/stream.h"
#include "strop/tensor.h"

struct strop_plugin;

namespace strop {

/// In a shape, a size that may differ from run to run.
inline constexpr std::int64_t kAnySize = -1;

/// The shapes that an input may have. The engine is tuned for `opt`.
struct ShapeRange {
  Shape min;
  Shape opt;
  Shape max;
};

/// Named pieces of text that travel with an engine, such as its labels. They do not affect a run.
using Metadata = std::map<std::string, std::string>;

using NamedTensors = std::map<std::string, Tensor>;

/// Gives a set of inputs at each call, and nothing after the last. Called only while loading.
using SampleSource = std::function<std::optional<NamedTensors>()>;

/// How a model becomes an engine.
struct Options {
  /// Replaces declared shapes. A name that is an inner tensor becomes an input, and what fed it is dropped.
  std::map<std::string, Shape> shapes;
  /// As `shapes`, for inputs whose size varies within bounds.
  std::map<std::string, ShapeRange> ranges;
  /// Inner tensors may be named. Empty means the model's own outputs.
  std::vector<std::string> outputs;
  /// A TFLite signature; empty means the first.
  std::string signature;
  /// Adds to an engine file's own entries, and replaces those of the same name.
  Metadata metadata;

  /// The most threads that a run uses; 0 means every core that the process may use.
  int threads = 0;
  /// What layers may use where it is quicker: fp32, tf32, bf16, fp16, int8, a pair such as int8+fp16, or
  /// fastest, which picks for the device and takes int8 only if it can calibrate.
  std::string precision = "fp32";
  std::string device = "cpu";
  /// Makes random operators repeat their sequence. Without it they start from fresh entropy.
  std::optional<std::uint64_t> seed;

  /// Makes layers use the precision even where fp32 is quicker.
  bool strict_precision = false;
  /// Later entries win. The guard leaves these layers alone.
  std::vector<LayerPrecision> layer_precisions;
  /// Whether the build is compared with fp32, and the layers that spoil its results are made more precise.
  bool guard = true;
  /// The relative error that the guard allows each output. Each precision has a default.
  std::optional<double> tolerance;

  /// Typical inputs, for the guard and for calibration: a picture, .npy or .npz file, or a folder of them.
  std::filesystem::path sample_path;
  /// The same from a program, instead.
  SampleSource samples;
  /// How int8's ranges are chosen from the samples: minmax, percentile, entropy or mse. Empty is the default.
  std::string calibration_method;
  /// A file of ranges to use instead: one that Strop saved, or TensorRT's calibration cache.
  std::filesystem::path calibration;
  /// Where to write the ranges.
  std::filesystem::path save_calibration;
  /// Lets int8 do without samples or ranges. The results then mean nothing, and the engine cannot be saved.
  bool timing_only = false;

  /// Whether tactics are timed. If not, estimates alone choose, the same every time.
  bool tune = true;
  /// The seconds that timing may take in all.
  double tune_budget = 12;
  /// The most scratch memory that one layer's tactic may use, in bytes.
  std::size_t workspace_limit = std::numeric_limits<std::size_t>::max();
  /// Whether engines and timings are kept in the user's cache folder, and taken from it.
  bool cache = true;
  /// A file of timings to read and update, instead of the one in the cache folder.
  std::filesystem::path timing_cache;

  /// Gets the story of the build, a line at a time, and that of every later plan for new shapes.
  std::function<void(std::string_view line)> log;
  /// Gets what the user should know even without the log. Called only while loading.
  std::function<void(std::string_view message)> warn;
  /// Gets the share of the tuning that is done. Called only while loading, which it may cancel by throwing.
  std::function<void(double share)> progress;

  /// Libraries of custom operators, which are opened and stay open. An engine file needs its own again.
  std::vector<std::filesystem::path> plugins;
  /// Plug-ins that are part of the program. strop/plugin.h describes both kinds.
  std::vector<const strop_plugin*> linked_plugins;
};

/// An input or output of an engine.
struct TensorInfo {
  std::string name;
  DType dtype = DType::f32;
  /// Open sizes are kAnySize. Empty where even the rank is known only once inputs arrive.
  std::optional<Shape> shape;
  /// For each axis, the name or formula of its size where that is open.
  std::vector<std::string> size_names;
  std::optional<ShapeRange> range;
  /// Quantised integers stand for (q - zero_point) * scale. Elsewhere the scale is 0.
  float scale = 0;
  std::int64_t zero_point = 0;
};

/// Such as "image: float32 batch x 3 x 224 x 224".
STROP_API std::string to_string(const TensorInfo& info);

class Network;

/// One caller's memory and state, which each run takes up where the last left it. One thread at a time may
/// use a context. It may outlive its engine.
class STROP_API Context {
 public:
  Context(Context&&) noexcept;
  Context& operator=(Context&&) noexcept;
  ~Context();

  /// Takes and gives tensors in the order of the engine's inputs and outputs. The results are the caller's.
  std::vector<Tensor> run(std::span<const Tensor> inputs);
  NamedTensors run(const NamedTensors& inputs);

  /// Writes into `outputs`, which have the results' types and shapes and overlap nothing else. Allocates
  /// nothing if the shapes are the last run's and the model has no control flow or data-dependent size.
  void run(std::span<const Tensor> inputs, std::span<const Tensor> outputs);

  /// As `run`, for an engine on a GPU. The tensors refer to that GPU's memory, and the run is left on the
  /// stream, after its earlier work. A model that needs the host makes the call wait for the run instead.
  std::vector<Tensor> enqueue(std::span<const Tensor> inputs, Stream stream);
  void enqueue(std::span<const Tensor> inputs, std::span<const Tensor> outputs, Stream stream);

  /// Returns to the state before the first run.
  void reset();

 private:
  friend class Engine;
  struct Impl;

  Context(std::shared_ptr<const Network> network, std::optional<std::uint64_t> seed);

  std::unique_ptr<Impl> impl_;
};

/// A model made ready for this machine. Copies share it, and any number of threads may use it at once.
class STROP_API Engine {
 public:
  /// Reads an ONNX, TFLite, GraphDef, UFF or engine file, whatever its name.
  static Engine load(const std::filesystem::path& path, const Options& options = {});

  /// The same from a file's content, which is copied. ONNX's external data is found only by a path.
  static Engine load(std::span<const std::byte> content, const Options& options = {});

  const std::vector<TensorInfo>& inputs() const;
  const std::vector<TensorInfo>& outputs() const;
  const Metadata& metadata() const;

  /// What the guard found and did when the engine was built.
  const PrecisionReport& precision_report() const;

  /// As a Context's, except that every run starts from the model's initial state. Random operators still
  /// draw afresh each time.
  std::vector<Tensor> run(std::span<const Tensor> inputs) const;
  NamedTensors run(const NamedTensors& inputs) const;
  void run(std::span<const Tensor> inputs, std::span<const Tensor> outputs) const;

  /// `seed` overrides the one in the options.
  Context context(std::optional<std::uint64_t> seed = std::nullopt) const;

  /// Writes an engine file. It replaces nothing but an empty file or another of Strop's engines.
  void save(const std::filesystem::path& path) const;

  /// What `save` would write.
  std::vector<std::byte> to_bytes() const;

  /// For Strop's own tools; the type is not public.
  const Network& network() const;

 private:
  struct Impl;

  Engine(std::shared_ptr<const Network> network, std::optional<std::uint64_t> seed);

  std::shared_ptr<Impl> impl_;
};

}  // namespace strop
