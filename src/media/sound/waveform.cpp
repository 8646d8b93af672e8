#include "media/sound/waveform.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/convert.h"
#include "base/error.h"

namespace strop {
namespace {

/// Batch x length x channels, as the frames lie in a file.
Shape file_order(const WaveformLayout& layout) {
  return {layout.batch, layout.length, layout.channels};
}

/// Those of a tensor, for the axes of `file_order`.
Strides tensor_strides(const WaveformLayout& layout) {
  return layout.channels_first ? Strides{layout.channels * layout.length, 1, layout.length}
                               : dense_strides(file_order(layout));
}

/// An open length becomes `length`, and an open batch size 1.
Shape window_shape(const TensorInfo& input, std::int64_t length) {
  Shape shape = input.range ? input.range->opt : input.shape.value_or(Shape());
  if (!shape.empty() && shape.front() == kAnySize) {
    const auto could_be_time = [](std::int64_t size) { return size == kAnySize || size > 2; };
    shape.front() = std::any_of(shape.begin() + 1, shape.end(), could_be_time) ? 1 : length;
  }
  require(!shape.empty() && std::ranges::count(shape, kAnySize) <= 1,
          "the shape of input '{}' is too open to place sound in it; give it with --shape", input.name);
  std::ranges::replace(shape, kAnySize, length);
  return shape;
}

WaveformLayout require_waveform_layout(const TensorInfo& input, const Shape& shape) {
  const std::optional<WaveformLayout> layout = waveform_layout(shape);
  require(layout && is_float(input.dtype),
          "input '{}' does not take a waveform, which needs floats in a shape such as 1x16384 or 1x2x16384",
          input.name);
  return *layout;
}

}  // namespace

std::optional<WaveformLayout> waveform_layout(const Shape& shape) {
  constexpr std::int64_t kMostChannels = 8;
  if (shape.empty() || element_count(shape) == 0) {
    return std::nullopt;
  }
  const std::size_t time = std::ranges::max_element(shape) - shape.begin();
  WaveformLayout layout = {.length = shape[time]};
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (axis == time || shape[axis] == 1) {
      continue;
    }
    if (axis == 0 && (shape.size() > 2 || shape[0] > 2)) {
      layout.batch = shape[0];
    } else if (layout.channels == 1 && shape[axis] <= kMostChannels) {
      layout.channels = static_cast<int>(shape[axis]);
      layout.channels_first = axis < time;
    } else {
      return std::nullopt;
    }
  }
  return layout;
}

std::vector<float> interleave(const Tensor& window, const WaveformLayout& layout) {
  const Shape order = file_order(layout);
  std::vector<float> samples(window.size());
  copy_strided(order, sizeof(float), convert(window, DType::f32).data(), tensor_strides(layout),
               reinterpret_cast<std::byte*>(samples.data()), dense_strides(order));
  return samples;
}

WindowReader::WindowReader(const std::filesystem::path& path, const TensorInfo& input, int rate, bool convert)
    : sound_(path), dtype_(input.dtype) {
  // Longer than any other axis, so that an open length is taken for time however short the recording is.
  constexpr std::int64_t kLong = 1 << 24;
  layout_ = require_waveform_layout(input, window_shape(input, kLong));

  const SoundFormat stored = sound_.format();
  const SoundFormat wanted = {rate, layout_.channels};
  require(rate > 0,
          "a model does not say what sample rate it expects, so give that with --sample-rate; {} has {} Hz",
          path.string(), stored.rate);
  require(convert || stored == wanted,
          "{} has {} Hz and {} channel(s), but input '{}' takes {} Hz and {}; --convert converts it",
          path.string(), stored.rate, stored.channels, input.name, wanted.rate, wanted.channels);
  sound_.convert_to(wanted);
  require(sound_.frames() > 0, "{} has no sound in it", path.string());

  const std::int64_t whole = ceil_div(sound_.frames(), layout_.batch);
  shape_ = window_shape(input, whole);
  layout_.length = element_count(shape_) / (layout_.batch * layout_.channels);
}

WindowReader::Window WindowReader::next() {
  const Shape order = file_order(layout_);
  const Tensor frames(DType::f32, order);
  const std::span<float> samples = frames.values<float>();
  const std::int64_t count = sound_.read(samples);
  std::ranges::fill(samples.subspan(count * layout_.channels), 0.0F);
  const Tensor window(DType::f32, shape_);
  copy_strided(order, sizeof(float), frames.data(), dense_strides(order), window.data(),
               tensor_strides(layout_));
  return {convert(window, dtype_), count};
}

}  // namespace strop
