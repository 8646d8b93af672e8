#pragma once

// What the property tests of all tactics share.

#include <functional>
#include <string>
#include <vector>

#include "cpu/tactic.h"
#include "support/random_case.h"

namespace strop::cpu {

/// Holds tactics to the reference. For each seed, `make` builds a graph; on every instruction set, each
/// tactic whose name starts with one of `prefixes` runs it, at a random thread count and cache size, on the
/// nodes that it accepts. Fails if such a tactic never gets to run. Those that need a permit are left out.
void check_tactics(const std::vector<std::string>& prefixes, int seeds,
                   const std::function<void(RandomCase&)>& make, double tolerance = 1e-5);

/// The same for the tactics that need a permit; it skips on a processor that has none of them. The noise is
/// coarse, so that one that only rounds its operands to 16 bits is held to the tolerance of float32.
void check_16_bit_tactics(const std::vector<std::string>& prefixes, int seeds,
                          const std::function<void(RandomCase&)>& make, double tolerance = 1e-5);

}  // namespace strop::cpu
