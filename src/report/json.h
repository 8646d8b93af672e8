#pragma once

#include <string>

#include "measure/benchmark.h"

namespace strop {

/// An object such as {"latency_ms": {"median": ...}, ...}; docs/commands.md lists its members.
std::string to_json(const Benchmark& benchmark);

}  // namespace strop
