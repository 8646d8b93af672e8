#pragma once

#include <cstdint>

#include "media/picture.h"

namespace strop {

/// All but `floor` give the same bytes as Pillow's filters of these names. `floor` takes the pixel at the top
/// left corner of each area, as OpenCV's nearest neighbour does.
enum class Filter : std::uint8_t { bilinear, bicubic, lanczos, nearest, floor };

/// The middle `kept` of the upright picture when it is resized to `resized`, as uint8 rows x columns x
/// channels. Only the pixels that are kept are computed.
Tensor resize(const Picture& picture, Extent resized, Extent kept, Filter filter);

/// The part in the middle of a picture beyond which that resize reads nothing, whatever its filter.
Extent reach_of_resize(Extent picture, Extent resized, Extent kept);

}  // namespace strop
