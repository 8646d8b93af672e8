#pragma once

// Picture files: JPEG, PNG, and PPM with its grey sibling PGM.

#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "strop/tensor.h"

namespace strop {

struct Extent {
  std::int64_t height = 0;
  std::int64_t width = 0;

  bool operator==(const Extent&) const = default;
};

/// How stored pixels turn upright: rows and columns change places first, and then the result is mirrored.
struct Orientation {
  bool transposed = false;
  bool right_to_left = false;
  bool bottom_to_top = false;
};

/// Turning is left to `resize`, which has far fewer pixels to turn.
struct Picture {
  /// uint8, rows x columns x channels, as stored. One channel is grey, and three are red, green and blue.
  Tensor pixels;
  Orientation orientation;

  std::int64_t channels() const { return pixels.shape()[2]; }

  /// When upright.
  Extent extent() const;
};

/// Whether a file starts as one of the formats does.
bool is_picture(std::string_view content);

/// Whether a file has the extension of one of the formats.
bool is_named_as_picture(const std::filesystem::path& path);

/// Given the extent of an upright picture, that of the part in its middle which will be looked at.
using Focus = std::function<Extent(Extent whole)>;

/// Knows the format by the content. Drops alpha, and keeps the high 8 bits of deeper samples. Pixels
/// outside the focus may be left unset.
Picture read_picture(const std::filesystem::path& path, const Focus& focus);

/// Takes uint8 pixels: rows x columns, with an optional last axis of 1 or 3 channels.
Picture picture_of(const Tensor& pixels);

/// With one channel, by the weights of ITU-R BT.601.
Picture to_grey(const Picture& picture);

/// The paths, with each folder replaced by the pictures anywhere below it in order of name, hidden ones left
/// out. Fails on a folder that has none.
std::vector<std::filesystem::path> find_pictures(std::span<const std::filesystem::path> paths);

}  // namespace strop
