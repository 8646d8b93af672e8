#include "media/preprocessor.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

#include "base/convert.h"
#include "base/error.h"

namespace strop {
namespace {

constexpr std::int64_t kLevels = 256;

bool is_channel_count(std::int64_t size) {
  return size == 1 || size == 3;
}

PictureLayout require_picture_layout(const TensorInfo& input) {
  const std::optional<PictureLayout> layout = picture_layout(input);
  require(
      layout.has_value(),
      "input '{}' does not take a picture, which needs a shape such as 1x3xHxW or 1xHxWx3, with 3 channels "
      "or 1",
      input.name);
  return *layout;
}

std::optional<Extent> settled_size(const TensorInfo& input, Extent declared, std::optional<Extent> asked) {
  if (!asked) {
    const bool is_open = declared.height == kAnySize || declared.width == kAnySize;
    return is_open ? std::nullopt : std::optional(declared);
  }
  const auto admits = [](std::int64_t side, std::int64_t size) { return side == kAnySize || side == size; };
  require(admits(declared.height, asked->height) && admits(declared.width, asked->width),
          "input '{}' cannot have the size {}x{}; leave that option out, or change the input's shape",
          input.name, asked->height, asked->width);
  return asked;
}

/// Channels x levels, computed in float32 as the frameworks do.
std::vector<float> normalized_levels(const Normalization& how, std::int64_t channels) {
  std::vector<float> values;
  for (std::int64_t channel = 0; channel < channels; ++channel) {
    for (std::int64_t level = 0; level < kLevels; ++level) {
      const auto scaled = static_cast<float>(static_cast<double>(level) * how.scale);
      values.push_back((scaled - static_cast<float>(how.mean[channel])) /
                       static_cast<float>(how.deviation[channel]));
    }
  }
  return values;
}

/// Fails where so many levels would fall together that the recipe must be meant for another model.
Tensor quantized_levels(std::vector<float> values, const TensorInfo& input) {
  constexpr std::int64_t kFewestDistinct = kLevels / 4;
  const float step = input.scale == 0 ? 1 : input.scale;
  for (float& value : values) {
    value = std::nearbyint(value / step) + static_cast<float>(input.zero_point);
  }
  Tensor integers = convert(Tensor::of({std::ssize(values)}, values), input.dtype);
  std::vector<std::int64_t> first_channel = to_vector<std::int64_t>(integers);
  const std::int64_t distinct =
      std::unique(first_channel.begin(), first_channel.begin() + kLevels) - first_channel.begin();
  require(
      distinct >= kFewestDistinct,
      "the recipe does not suit input '{}', whose integers would tell only {} of the 256 levels apart; the "
      "recipe raw gives it the levels as they are",
      input.name, distinct);
  return integers;
}

Tensor value_table(const TensorInfo& input, Normalization how, std::int64_t channels) {
  require(channels == 3 || (std::ranges::count(how.mean, how.mean[0]) == 3 &&
                            std::ranges::count(how.deviation, how.deviation[0]) == 3),
          "input '{}' is grey, so it takes one mean and one std, not three", input.name);
  const bool levels_as_they_are = size_of(input.dtype) == 1 && how == Normalization();
  if (levels_as_they_are && input.dtype == DType::i8) {
    how.mean.fill(128);
  }
  const std::vector<float> values = normalized_levels(how, channels);
  if (is_float(input.dtype) || levels_as_they_are) {
    return convert(Tensor::of({std::ssize(values)}, values), input.dtype);
  }
  return quantized_levels(values, input);
}

/// The least size in the picture's proportions that has `size` as `share` of it. Rounds as torchvision does.
Extent covering(Extent picture, Extent size, double share) {
  const auto whole = [share](std::int64_t side) {
    return static_cast<std::int64_t>(static_cast<double>(side) / share + 1e-9);
  };
  const Extent least = {whole(size.height), whole(size.width)};
  if (picture.width * least.height >= picture.height * least.width) {
    return {least.height, least.height * picture.width / picture.height};
  }
  return {least.width * picture.height / picture.width, least.width};
}

/// `Word` is any type of the size of the input's elements.
template <class Word>
void look_up(const Tensor& pixels, std::int64_t pixel_channel, const std::byte* table, std::byte* target,
             std::int64_t target_step) {
  const std::span<const std::uint8_t> levels = pixels.values<const std::uint8_t>();
  const std::int64_t step = pixels.shape()[2];
  for (std::int64_t at = pixel_channel; at < std::ssize(levels); at += step) {
    std::memcpy(target, table + levels[at] * sizeof(Word), sizeof(Word));
    target += target_step * sizeof(Word);
  }
}

auto look_up_for(std::size_t element_size) {
  if (element_size <= 2) {
    return element_size == 1 ? look_up<std::uint8_t> : look_up<std::uint16_t>;
  }
  return element_size == 4 ? look_up<std::uint32_t> : look_up<std::uint64_t>;
}

Shape shape_of(const PictureLayout& layout, Extent size) {
  if (layout.rank == 2) {
    return {size.height, size.width};
  }
  if (layout.rank == 3 && layout.channels_first) {
    return {layout.batch * layout.channels, size.height, size.width};
  }
  if (layout.rank == 3) {
    return {size.height, size.width, layout.channels};
  }
  return layout.channels_first ? Shape{layout.batch, layout.channels, size.height, size.width}
                               : Shape{layout.batch, size.height, size.width, layout.channels};
}

}  // namespace

std::optional<PictureLayout> picture_layout(const TensorInfo& input) {
  Shape shape = input.range ? input.range->opt : input.shape.value_or(Shape());
  const int rank = static_cast<int>(shape.size());
  if (rank < 2 || rank > 4 || input.dtype == DType::boolean || std::ranges::count(shape, 0) > 0) {
    return std::nullopt;
  }
  if (rank == 2) {
    const bool is_row = shape[0] == 1 || (shape[0] == kAnySize && shape[1] != kAnySize);
    return is_row ? std::nullopt : std::optional(PictureLayout{rank, 1, 1, true, {shape[0], shape[1]}});
  }
  if (rank == 3) {
    const bool has_channels = is_channel_count(shape[0]) || is_channel_count(shape[2]);
    shape.insert(shape.begin() + (has_channels ? 0 : 1), 1);
  } else if (input.range) {
    shape[0] = input.range->min[0];
  }
  const std::int64_t batch = std::max<std::int64_t>(shape[0], 1);
  if (is_channel_count(shape[1])) {
    return PictureLayout{rank, batch, shape[1], true, {shape[2], shape[3]}};
  }
  if (is_channel_count(shape[3])) {
    return PictureLayout{rank, batch, shape[3], false, {shape[1], shape[2]}};
  }
  return std::nullopt;
}

Preprocessor::Preprocessor(const TensorInfo& input, const Recipe& recipe)
    : layout_(require_picture_layout(input)), recipe_(recipe) {
  // A range's typical size is only a default.
  recipe_.size = input.range && recipe.size ? recipe.size : settled_size(input, layout_.extent, recipe.size);
  require(
      recipe.normalization || size_of(input.dtype) == 1,
      "input '{}' is {}, and a model does not say what values it expects; give a scale, mean and std, or one "
      "of these as the recipe:{}",
      input.name, name_of(input.dtype), list_recipes());
  recipe_.normalization = recipe.normalization.value_or(Normalization());
  values_ = value_table(input, *recipe_.normalization, layout_.channels);
}

Extent Preprocessor::kept_size(Extent picture) const {
  const Extent declared = layout_.extent;
  return recipe_.size.value_or(Extent{declared.height == kAnySize ? picture.height : declared.height,
                                      declared.width == kAnySize ? picture.width : declared.width});
}

Extent Preprocessor::resized_size(Extent picture) const {
  return recipe_.crop ? covering(picture, kept_size(picture), *recipe_.crop) : kept_size(picture);
}

Picture Preprocessor::read(const std::filesystem::path& path) const {
  return read_picture(
      path, [&](Extent whole) { return reach_of_resize(whole, resized_size(whole), kept_size(whole)); });
}

Tensor Preprocessor::fit(const Picture& picture) const {
  const Extent whole = picture.extent();
  return resize(layout_.channels == 1 ? to_grey(picture) : picture, resized_size(whole), kept_size(whole),
                recipe_.filter);
}

Tensor Preprocessor::gather(std::span<const Tensor> fitted) const {
  const Extent size = {fitted.front().shape()[0], fitted.front().shape()[1]};
  const std::int64_t area = size.height * size.width;
  const std::int64_t channels = layout_.channels;
  const std::size_t element_size = size_of(values_.dtype());
  Tensor input(values_.dtype(), shape_of(layout_, size));
  for (std::int64_t place = 0; place < layout_.batch; ++place) {
    const Tensor& pixels = fitted[place % fitted.size()];
    for (std::int64_t channel = 0; channel < channels; ++channel) {
      const std::int64_t colour = recipe_.blue_first ? channels - 1 - channel : channel;
      const std::int64_t first = place * channels * area + channel * (layout_.channels_first ? area : 1);
      look_up_for(element_size)(pixels, colour % pixels.shape()[2],
                                values_.data() + channel * kLevels * element_size,
                                input.data() + first * element_size, layout_.channels_first ? 1 : channels);
    }
  }
  return input;
}

Tensor Preprocessor::prepare(const Picture& picture) const {
  const Tensor fitted = fit(picture);
  return gather({&fitted, 1});
}

}  // namespace strop
