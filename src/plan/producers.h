#pragma once

#include <span>

#include "plan/arena.h"
#include "plan/backend.h"

namespace strop {

/// Many layers may fill one buffer, as the parts of a Concat do, and many read it. Only so many of the
/// writers are linked to each reader, so that links grow with the layers and not with their square.
inline constexpr std::size_t kMostLinkedWriters = 64;

/// Notes in each layer the earlier ones that last wrote the buffers it reads. `uses` has one for each layer.
void link_producers(std::span<Layer> layers, std::span<const BufferUse> uses, std::size_t buffer_count);

}  // namespace strop
