#pragma once

// What the rules for convolution and for pooling both ask of a window.

#include <optional>

#include "graph/graph.h"

namespace strop::passes {

bool is_unpadded(const Window& window);

/// Whether the window reads each pixel once, and on its own.
bool is_pointwise(const Window& window);

/// Whether no position of the window lies wholly in the padding.
bool always_reads_input(const Window& window);

/// Whether the node is a max pooling of such a window, without an epilogue.
bool pools_maxima(const Node* node);

/// Whether the window has one position, in which it reads each pixel of the image.
bool covers_image(const Window& window, const Value* image);

/// An image, the constant that it is padded with, and a window whose own padding takes in the Pad's.
struct PaddedWindow {
  Value* image = nullptr;
  double fill = 0;
  Window window;
};

/// Where `x` is an image whose spatial axes a Pad grows, the window that reads that image instead.
std::optional<PaddedWindow> window_behind_pad(const Value* x, Window window);

}  // namespace strop::passes
