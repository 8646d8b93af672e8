#pragma once

#include <cstddef>

#include "strop/export.h"

namespace strop {

/// The most bytes that all of this process's tensors, engines and contexts may hold together. A load or a run
/// that needs more fails with an Error. At first it is STROP_MEMORY_MB megabytes, or else nine tenths of the
/// least of the machine's memory, the cgroup's limit and the process's own limits.
STROP_API std::size_t memory_limit();

/// Takes effect at the next allocation, in any thread.
STROP_API void set_memory_limit(std::size_t bytes);

/// The bytes that count towards the limit now.
STROP_API std::size_t memory_in_use();

}  // namespace strop
