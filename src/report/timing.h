#pragma once

// Benchmarks and profiles for a terminal. Each report is whole lines, and leaves the warnings to the caller.

#include <cstddef>
#include <string>
#include <vector>

#include "measure/profile.h"

namespace strop {

std::string format_benchmark(const Benchmark& benchmark);

struct ProfileTables {
  std::vector<std::string> names = {"order", "time", "memory", "type"};
  /// The rows of the tables by time and by memory.
  std::size_t top = 10;
};

std::string format_profile(const Profile& profile, const ProfileTables& tables);

}  // namespace strop
