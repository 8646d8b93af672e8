#pragma once

#include <memory>

#include "cpu/tactic.h"
#include "plan/tuner.h"

namespace strop::cpu {

/// A tactic, prepared to run a float32 problem alone on seeded noise.
std::unique_ptr<Trial> make_trial(const Problem& problem, const Tactic& tactic);

}  // namespace strop::cpu
