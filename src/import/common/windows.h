#pragma once

// Convolution and pooling as the file formats spell them. Sizes may be symbolic throughout.

#include <cstdint>
#include <vector>

#include "graph/builder.h"

namespace strop::compose {

/// Where an image keeps its channels: [batch, channels, spatial...] or [batch, spatial..., channels].
enum class Channels : std::uint8_t { first, last };

Value* to_channels_last(Builder& b, Value* x, Channels channels);
Value* from_channels_last(Builder& b, Value* x, Channels channels);
Dims spatial_sizes(const Value* x, Channels channels);

/// A vector with one element for each channel, shaped to broadcast against an image of `rank` axes.
Value* per_channel(Builder& b, Value* vector, int rank, Channels channels);

/// The `same` paddings give `ceil(size / stride)` outputs. An odd cell goes after the input in `same_upper`,
/// which is TensorFlow's SAME, and before it in `same_lower`. VALID is `given`, with no pads.
enum class Padding : std::uint8_t { given, same_upper, same_lower };

/// What becomes of a window that is longer than its padded input, by less than a stride. Most formats have no
/// result there. ONNX Runtime pools what is there, and some of its averages count the rest as padding.
enum class Overhang : std::uint8_t { dropped, kept, kept_as_padding };

/// A window's attributes, with one entry for each spatial axis. An empty list means ones, or for pads zeros.
struct WindowSpec {
  std::vector<std::int64_t> sizes = {};  ///< convolutions take theirs from the weights
  std::vector<std::int64_t> strides = {};
  std::vector<std::int64_t> dilations = {};
  Padding padding = Padding::given;
  std::vector<std::int64_t> pads_before = {};
  std::vector<std::int64_t> pads_after = {};
  /// Keeps a last window that hangs over the padding, unless it starts past the input.
  bool ceil_mode = false;
  Overhang overhang = Overhang::dropped;
};

/// The window over an input of the given spatial sizes. Fails on lists of the wrong length, and on sizes,
/// strides or dilations below one.
Window make_window(const WindowSpec& spec, const Dims& input_sizes);

/// The weights are [window..., channels / groups, outputs] in either channel order. The bias may be null.
Value* convolution(Builder& b, Value* x, Value* weights, Value* bias, const WindowSpec& spec,
                   std::int64_t groups, Channels channels);

/// The weights are as for `convolution`, and the bias may be null. `output_sizes` are spatial; where there
/// are none, they are `size * stride` under `same` padding, and otherwise all that the pads leave. The result
/// always starts at `pad_before`, and is cropped, or extended with zeros, at its end. A `same` padding shares
/// the excess of the full result over `output_sizes` between the two ends.
Value* transposed_convolution(Builder& b, Value* x, Value* weights, Value* bias, const WindowSpec& spec,
                              const Dims& output_sizes, std::int64_t groups, Channels channels);

/// `padded_average` counts the spec's padding, but not the cells that `ceil_mode` or `Overhang::kept` adds.
Value* pool(Builder& b, Value* x, op::Pooling pooling, const WindowSpec& spec, Channels channels);

/// x resampled to new spatial sizes, as `how` says; its `axes` are filled in here.
Value* resize_image(Builder& b, Value* x, const Dims& sizes, op::Resize how, Channels channels);

}  // namespace strop::compose
