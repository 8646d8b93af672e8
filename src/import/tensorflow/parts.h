#pragma once

// Pieces that operations in different files share.

#include "import/common/windows.h"
#include "import/tensorflow/call.h"

namespace strop::tensorflow {

/// What the attribute `data_format` says.
inline compose::Channels channels_of(Call& call) {
  using enum compose::Channels;
  return call.choice<compose::Channels>("data_format",
                                        {{"NHWC", last}, {"NDHWC", last}, {"NCHW", first}, {"NCDHW", first}});
}

/// x padded as a [rank, 2] tensor of amounts says. Without a fill, with zeros.
Value* pad(Builder& b, Value* x, Value* amounts, op::PadMode mode, Value* fill = nullptr);

/// What the attribute `mode` of a MirrorPad says.
op::PadMode mirror_mode(Call& call);

/// int64 [count, size]: the cells of the padded axis that each position of a window covers.
Value* window_cells(Builder& b, const Dim& count, const WindowAxis& axis);

/// ResizeBilinear.
Value* resize_bilinear(Builder& b, Value* x, const Dims& sizes, op::Coordinates coordinates);

}  // namespace strop::tensorflow
