#pragma once

// docs/profiling.md lists the members of these objects.

#include <string>
#include <string_view>

#include "measure/profile.h"

namespace strop {

/// An object such as {"latency_ms": {"median": ...}, ...}.
std::string to_json(const Benchmark& benchmark);

/// A benchmark's object, with "layers" and more.
std::string to_json(const Profile& profile);

/// The profile's timeline in the Trace Event format.
std::string to_trace(const Profile& profile);

/// As much of a benchmark's or a profile's JSON as a comparison needs.
Benchmark baseline_from_json(std::string_view json);

}  // namespace strop
