#pragma once

// Stretches of a recording as tensors, and back.

#include <cstdint>
#include <optional>
#include <vector>

#include "media/sound/sound_file.h"
#include "strop/engine.h"

namespace strop {

/// Where a tensor keeps its samples. The rows of a batch follow each other in time.
struct WaveformLayout {
  std::int64_t batch = 1;
  std::int64_t length = 1;
  int channels = 1;
  bool channels_first = false;

  std::int64_t frames() const { return batch * length; }
};

/// Time is the longest axis. Of the others that are not 1, the first axis is a batch, unless it can only be
/// the two channels of a matrix; one more may hold a few channels. Nothing for any other shape.
std::optional<WaveformLayout> waveform_layout(const Shape& shape);

/// The samples of a tensor with that layout, frame after frame.
std::vector<float> interleave(const Tensor& window, const WaveformLayout& layout);

/// Cuts a recording into consecutive values of an input.
class WindowReader {
 public:
  struct Window {
    Tensor samples;
    /// How many are the recording's; silence fills the rest.
    std::int64_t frames = 0;
  };

  /// `rate` is the model's, or 0 if nobody has said. Fails where the recording has another rate or channel
  /// count, unless `convert` is set. An input of open length takes the whole recording at once.
  WindowReader(const std::filesystem::path& path, const TensorInfo& input, int rate, bool convert);

  const SoundReader& sound() const { return sound_; }
  const WaveformLayout& layout() const { return layout_; }

  Window next();

 private:
  SoundReader sound_;
  DType dtype_;
  Shape shape_;
  WaveformLayout layout_;
};

}  // namespace strop
