#include "import/common/windows.h"

#include <string_view>
#include <utility>

#include "base/error.h"

namespace strop::compose {
namespace {

/// Keeps the products of a window's attributes far from overflow.
constexpr std::int64_t kLargestAttribute = std::int64_t{1} << 31;

/// `list`, checked, or `least` for every axis where it is empty.
std::vector<std::int64_t> per_axis(const std::vector<std::int64_t>& list, std::size_t rank,
                                   std::int64_t least, std::string_view what) {
  std::vector<std::int64_t> values = list;
  if (values.empty()) {
    values.assign(rank, least);
  }
  require(values.size() == rank, "{} {} were given for {} spatial axes", values.size(), what, rank);
  for (const std::int64_t value : values) {
    require(value >= least, "{} must be at least {}, and one is {}", what, least, value);
    require(value <= kLargestAttribute, "{} of {} are too large", what, value);
  }
  return values;
}

/// The window with the pads that the spec lists, whatever its padding.
Window listed_window(const WindowSpec& spec, std::size_t rank) {
  const auto sizes = per_axis(spec.sizes, rank, 1, "window sizes");
  const auto strides = per_axis(spec.strides, rank, 1, "strides");
  const auto dilations = per_axis(spec.dilations, rank, 1, "dilations");
  const auto before = per_axis(spec.pads_before, rank, 0, "pads");
  const auto after = per_axis(spec.pads_after, rank, 0, "pads");
  Window window;
  for (std::size_t i = 0; i < rank; ++i) {
    window.push_back({sizes[i], strides[i], dilations[i], before[i], after[i]});
  }
  return window;
}

/// The cells from the start of the first of `positions` windows to the end of the last.
Dim reach(const WindowAxis& axis, const Dim& positions) {
  return (positions - 1) * axis.stride + ((axis.size - 1) * axis.dilation + 1);
}

void share_padding(WindowAxis& axis, const Dim& total, Padding padding) {
  axis.pad_before = padding == Padding::same_upper ? floor_div(total, Dim(2)) : ceil_div(total, Dim(2));
  axis.pad_after = total - axis.pad_before;
}

void pad_for_ceil_mode(WindowAxis& axis, const Dim& size) {
  const Dim input_end = axis.pad_before + size;
  const Dim rounded_up = ceil_div(input_end + axis.pad_after - reach(axis, 1), Dim(axis.stride)) + 1;
  const Dim positions = min(rounded_up, ceil_div(input_end, Dim(axis.stride)));
  axis.pad_after = max(axis.pad_after, reach(axis, positions) - input_end);
}

/// Where the size is open, a window that overhangs by a stride or more is kept too, since an exact test would
/// double the expression at every layer.
void pad_for_overhang(WindowAxis& axis, const Dim& size) {
  const Dim needed = reach(axis, 1) - axis.pad_before - axis.pad_after;
  if (is_less(1, needed) == true && is_less(needed - axis.stride, size) != false) {
    axis.pad_after = axis.pad_after + max(size, needed) - size;
  }
}

WindowSpec with_sizes_of(const Value* weights, const Value* x, WindowSpec spec) {
  require(x->rank() >= 2 && weights->rank() == x->rank(),
          "weights of shape {} do not fit an input of shape {}", to_string(weights->shape),
          to_string(x->shape));
  spec.sizes = to_shape(Dims(weights->shape.begin(), weights->shape.end() - 2));
  return spec;
}

Value* convolve(Builder& b, Op convolution, Value* x, Value* weights, Value* bias, Channels channels) {
  Value* y = b.emit(std::move(convolution), {to_channels_last(b, x, channels), weights});
  return from_channels_last(b, bias != nullptr ? b.add(y, bias) : y, channels);
}

/// Makes zeros of the `counted` padding, so that an average sees only the rest of `window` as padding.
Value* average_counting(Builder& b, Value* x, Window window, const Window& counted) {
  op::Pad pad{.before = Dims(x->rank()), .after = Dims(x->rank())};
  for (std::size_t i = 0; i < window.size(); ++i) {
    pad.before[i + 1] = counted[i].pad_before;
    pad.after[i + 1] = counted[i].pad_after;
    window[i].pad_before = 0;
    window[i].pad_after = window[i].pad_after - counted[i].pad_after;
  }
  Value* padded = b.emit(std::move(pad), {x, b.scalar(0, x->dtype)});
  return b.emit(op::Pool{op::Pooling::average, std::move(window)}, {padded});
}

}  // namespace

Value* to_channels_last(Builder& b, Value* x, Channels channels) {
  return channels == Channels::first ? b.move_axis(x, 1, -1) : x;
}

Value* from_channels_last(Builder& b, Value* x, Channels channels) {
  return channels == Channels::first ? b.move_axis(x, -1, 1) : x;
}

Dims spatial_sizes(const Value* x, Channels channels) {
  require(x->rank() >= 2, "an image needs a batch axis and a channel axis, and this has shape {}",
          to_string(x->shape));
  const auto first = x->shape.begin() + (channels == Channels::first ? 2 : 1);
  return {first, first + (x->rank() - 2)};
}

Value* per_channel(Builder& b, Value* vector, int rank, Channels channels) {
  Dims shape = {product(vector->shape)};
  if (channels == Channels::first && rank > 2) {
    shape.resize(rank - 1, 1);
  }
  return b.reshape(vector, std::move(shape));
}

Window make_window(const WindowSpec& spec, const Dims& input_sizes) {
  Window window = listed_window(spec, input_sizes.size());
  for (std::size_t i = 0; i < window.size(); ++i) {
    WindowAxis& axis = window[i];
    const Dim& size = input_sizes[i];
    if (spec.padding != Padding::given) {
      // A window of one cell never needs padding, which arithmetic on symbols could not show.
      const Dim excess = axis.size == 1 ? Dim(0) : reach(axis, ceil_div(size, Dim(axis.stride))) - size;
      share_padding(axis, max(excess, Dim(0)), spec.padding);
    } else if (spec.ceil_mode && axis.stride > 1) {
      pad_for_ceil_mode(axis, size);
    } else if (spec.overhang != Overhang::dropped && axis.stride > 1) {
      pad_for_overhang(axis, size);
    }
  }
  return window;
}

Value* convolution(Builder& b, Value* x, Value* weights, Value* bias, const WindowSpec& spec,
                   std::int64_t groups, Channels channels) {
  Window window = make_window(with_sizes_of(weights, x, spec), spatial_sizes(x, channels));
  return convolve(b, op::Conv{std::move(window), groups}, x, weights, bias, channels);
}

Value* transposed_convolution(Builder& b, Value* x, Value* weights, Value* bias, const WindowSpec& spec,
                              const Dims& output_sizes, std::int64_t groups, Channels channels) {
  const Dims input_sizes = spatial_sizes(x, channels);
  require(output_sizes.empty() || output_sizes.size() == input_sizes.size(),
          "{} output sizes were given for {} spatial axes", output_sizes.size(), input_sizes.size());
  Window window = listed_window(with_sizes_of(weights, x, spec), input_sizes.size());
  for (std::size_t i = 0; i < window.size(); ++i) {
    WindowAxis& axis = window[i];
    if (spec.padding == Padding::given && output_sizes.empty()) {
      continue;
    }
    const Dim wanted = output_sizes.empty() ? input_sizes[i] * axis.stride : output_sizes[i];
    const Dim excess = reach(axis, input_sizes[i]) - wanted;
    if (spec.padding != Padding::given) {
      share_padding(axis, max(excess, Dim(0)), spec.padding);
    }
    axis.pad_after = excess - axis.pad_before;
  }
  return convolve(b, op::ConvTranspose{std::move(window), groups}, x, weights, bias, channels);
}

Value* pool(Builder& b, Value* x, op::Pooling pooling, const WindowSpec& spec, Channels channels) {
  const Dims sizes = spatial_sizes(x, channels);
  WindowSpec as_padded = spec;
  as_padded.ceil_mode = false;
  as_padded.overhang = spec.overhang == Overhang::kept ? Overhang::dropped : spec.overhang;
  const Window window = make_window(spec, sizes);
  const Window counted = make_window(as_padded, sizes);

  Value* image = to_channels_last(b, x, channels);
  const bool counts_in_part = pooling == op::Pooling::padded_average && window != counted;
  Value* y = counts_in_part ? average_counting(b, image, window, counted)
                            : b.emit(op::Pool{pooling, window}, {image});
  return from_channels_last(b, y, channels);
}

Value* resize_image(Builder& b, Value* x, const Dims& sizes, op::Resize how, Channels channels) {
  require(sizes.size() == spatial_sizes(x, channels).size(), "{} sizes were given for an image of shape {}",
          sizes.size(), to_string(x->shape));
  Value* image = to_channels_last(b, x, channels);
  how.axes = {{.size = image->shape.front()}};
  for (const Dim& size : sizes) {
    how.axes.push_back({.size = size});
  }
  how.axes.push_back({.size = image->shape.back()});
  return from_channels_last(b, b.emit(std::move(how), {image}), channels);
}

}  // namespace strop::compose
