#include <algorithm>
#include <cmath>
#include <cstdio>
#include <deque>
#include <filesystem>

#include "base/convert.h"
#include "base/error.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/destinations.h"
#include "cli/inputs.h"
#include "cli/loading.h"
#include "engine/network.h"
#include "media/npy.h"
#include "report/table.h"
#include "report/text.h"

namespace strop::cli {
namespace {

/// Empty where nothing is to be saved.
std::filesystem::path result_path(const Arguments& arguments, std::size_t index, std::string_view extension) {
  if (arguments.destination.empty()) {
    return {};
  }
  const std::filesystem::path folder = arguments.destination;
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  require(!error, "--save takes a folder, and {} cannot be made one: {}", folder.string(), error.message());
  std::filesystem::path path = folder / fmt::format("output_{}.{}", index, extension);
  check_destinations(arguments, {path});
  return path;
}

void run_once(const Arguments& arguments, const Engine& engine, const Inputs& inputs) {
  const std::vector<Tensor> results = engine.run(inputs.tensors);
  fmt::print("{}", format_results(engine.outputs(), results));
  Paths paths;
  for (std::size_t index = 0; !arguments.destination.empty() && index < results.size(); ++index) {
    paths.push_back(result_path(arguments, index, "npy"));
  }
  for (std::size_t index = 0; index < paths.size(); ++index) {
    write_npy(paths[index], results[index]);
  }
}

/// One output over the windows of a recording. A waveform as long as the window goes straight to a WAV file;
/// anything else is stacked along a new first axis.
class Track {
 public:
  Track(const Arguments& arguments, std::size_t index, const WindowReader& source, const Tensor& first)
      : shape_(first.shape()), dtype_(first.dtype()), waveform_(waveform_layout(shape_)) {
    if (!is_float(dtype_) || (waveform_ && waveform_->frames() != source.layout().frames())) {
      waveform_.reset();
    }
    path_ = result_path(arguments, index, waveform_ ? "wav" : "npy");
    if (waveform_ && !path_.empty()) {
      wav_.emplace(path_, source.sound(), waveform_->channels);
    }
  }

  void add(const Tensor& result, std::int64_t frames) {
    require(result.shape() == shape_, "an output changes its shape from one window to the next");
    ++windows_;
    if (!waveform_) {
      stacked_.insert(stacked_.end(), result.data(), result.data() + result.byte_size());
      return;
    }
    std::vector<float> samples = interleave(result, *waveform_);
    samples.resize(frames * waveform_->channels);
    for (const float sample : samples) {
      require(std::isfinite(sample), "the model gives the sample {} in window {}", sample, windows_);
      peak_ = std::max(peak_, std::abs(sample));
    }
    if (wav_) {
      wav_->write(samples);
    }
  }

  void finish(const TensorInfo& output) {
    if (waveform_) {
      fmt::print("{}: sound of {} channel(s), peak {:.3g}{}\n", printable(output.name), waveform_->channels,
                 peak_, peak_ > 1 ? ", beyond full scale" : "");
      if (wav_) {
        wav_->finish();
      }
      return;
    }
    Shape shape = shape_;
    shape.insert(shape.begin(), windows_);
    const Tensor all = tensor_from_bytes(dtype_, shape, stacked_, nullptr);
    fmt::print("{}", format_results({&output, 1}, {&all, 1}));
    if (!path_.empty()) {
      write_npy(path_, all);
    }
  }

 private:
  Shape shape_;
  DType dtype_;
  std::optional<WaveformLayout> waveform_;
  std::filesystem::path path_;
  std::int64_t windows_ = 0;
  std::optional<WavWriter> wav_;
  float peak_ = 0;
  std::vector<std::byte> stacked_;
};

/// The model's state carries over from each window to the next.
void run_over_recording(const Arguments& arguments, const Engine& engine, Inputs inputs) {
  WindowReader source = inputs.recording->open(arguments, engine);
  Context context = engine.context();
  std::deque<Track> tracks;
  std::int64_t frames = 0;
  for (WindowReader::Window window = source.next(); window.frames > 0; window = source.next()) {
    inputs.tensors[inputs.recording->index] = window.samples;
    const std::vector<Tensor> results = context.run(inputs.tensors);
    for (std::size_t index = 0; index < results.size(); ++index) {
      if (frames == 0) {
        tracks.emplace_back(arguments, index, source, results[index]);
      }
      tracks[index].add(results[index], window.frames);
    }
    frames += window.frames;
  }
  fmt::print("{} frames at {} Hz, in windows of {}\n", frames, source.sound().format().rate,
             source.layout().length);
  for (std::size_t index = 0; index < tracks.size(); ++index) {
    tracks[index].finish(engine.outputs()[index]);
  }
}

}  // namespace

void run(const Arguments& arguments) {
  const Engine engine = load_and_tell(arguments);
  tell_of_fallbacks(engine);
  const Inputs inputs = gather_inputs(arguments, engine);
  if (!inputs.made_up.empty()) {
    if (!arguments.inputs.empty()) {
      engine.network().ports().refuse(
          fmt::format("there is no --input for {} (a file, numbers, zeros or noise)", inputs.made_up));
    }
    warn(fmt::format("with no --input, the values of {} are made up", inputs.made_up));
  }
  if (inputs.recording) {
    run_over_recording(arguments, engine, inputs);
  } else {
    run_once(arguments, engine, inputs);
  }
}

}  // namespace strop::cli
