#pragma once

// What `read_picture` chooses from, and what the decoders share.

#include <cstdint>
#include <string_view>

#include "media/picture.h"

namespace strop {

Picture decode_jpeg(std::string_view file, const Focus& focus);
Picture decode_png(std::string_view file);
Picture decode_ppm(std::string_view file);

/// Fails on a size that a header should not be believed about.
Tensor allocate_pixels(Extent stored, std::int64_t channels);

/// What starts the EXIF segment of a JPEG.
inline constexpr std::string_view kExifMark = {"Exif\0\0", 6};

/// The orientation in an EXIF segment. One that is missing or damaged leaves the picture as it is stored.
Orientation exif_orientation(std::string_view segment);

}  // namespace strop
