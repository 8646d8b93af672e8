#pragma once

#include <vector>

#include "cpu/machine.h"
#include "cpu/schedule.h"

namespace strop::cpu {

/// Joins layers into chains that run band by band, wherever the estimates say that it pays. What passes along
/// a chain never leaves its core's cache, and threads do not meet within one: each takes a stripe of the last
/// layer's rows, and computes the little that it shares with its neighbours again. The results do not change.
std::vector<PreparedLayer> chain_layers(std::vector<PreparedLayer> layers, const std::vector<Buffer>& buffers,
                                        const Machine& machine);

}  // namespace strop::cpu
