#include "cpu/machine.h"

#include <fmt/core.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <limits>
#include <string>

#include "base/arithmetic.h"
#include "base/system.h"
#include "cpu/backend.h"

namespace strop::cpu {
namespace {

/// Even this short a task is worth sharing out: left to one core, it would drag the others' results there and
/// back. Where cores lie too far apart for that, HelpPolicy has the caller run alone.
constexpr double kShortestTask = 0.15e-6;

/// Tasks are cut finer than one a thread, for balance, only while each stays this long.
constexpr double kComfortableTask = 40e-6;
constexpr std::int64_t kMostTasksPerThread = 4;

// The bytes a second that a typical core reads from each level.
constexpr double kL2Bandwidth = 200e9;
constexpr double kL3Bandwidth = 80e9;
constexpr double kMemoryBandwidth = 32e9;

/// A processor with more reports the total of several caches, of which a core reaches one.
constexpr std::int64_t kLargestL3 = 32 << 20;

std::int64_t cache_size(int name, std::int64_t typical) {
  const std::int64_t size = sysconf(name);
  return size > 0 ? size : typical;
}

/// True of AMD's Zen cores. Intel's adders share their ports with the multipliers.
bool has_separate_adders() {
#if defined(__x86_64__)
  return __builtin_cpu_is("amd") && __builtin_cpu_supports("avx2");
#else
  return false;
#endif
}

/// The tightest CPU quota, in cores, of this process's cgroup and those above it.
std::int64_t cgroup_quota() {
  std::int64_t cores = std::numeric_limits<int>::max();
  const auto tighten = [&](std::istream& quota_file, std::istream& period_file) {
    std::int64_t quota = 0;
    std::int64_t period = 0;
    if (quota_file >> quota && period_file >> period && quota > 0 && period > 0) {
      cores = std::min(cores, ceil_div(quota, period));
    }
  };
  for (const std::filesystem::path& folder : cgroup_folders("cpu")) {
    std::ifstream limit(folder / "cpu.max");
    tighten(limit, limit);
    std::ifstream version1_quota(folder / "cpu.cfs_quota_us");
    std::ifstream version1_period(folder / "cpu.cfs_period_us");
    tighten(version1_quota, version1_period);
  }
  return cores;
}

}  // namespace

Machine Machine::local(int threads) {
  const Machine typical;
  return {best_isa(),
          threads,
          cache_size(_SC_LEVEL1_DCACHE_SIZE, typical.l1_bytes),
          cache_size(_SC_LEVEL2_CACHE_SIZE, typical.l2_bytes),
          std::min(cache_size(_SC_LEVEL3_CACHE_SIZE, typical.l3_bytes), kLargestL3),
          has_separate_adders()};
}

double Machine::seconds_to_stream(double bytes, double working_set) const {
  if (working_set <= static_cast<double>(l2_bytes) * 0.75) {
    return bytes / kL2Bandwidth;
  }
  return bytes / (working_set <= static_cast<double>(l3_bytes) / 2 ? kL3Bandwidth : kMemoryBandwidth);
}

std::int64_t Machine::task_count(double seconds, std::int64_t most) const {
  const auto worthwhile = static_cast<std::int64_t>(std::min(seconds / kShortestTask, 1e6));
  const auto rounds = static_cast<std::int64_t>(std::min(seconds / kComfortableTask, 1e6)) / threads;
  const std::int64_t limit = std::max<std::int64_t>(std::min(worthwhile, most), 1);
  if (threads == 1 || limit <= threads) {
    return std::min<std::int64_t>(limit, threads);
  }
  return threads * std::clamp<std::int64_t>(rounds, 1, std::min(kMostTasksPerThread, limit / threads));
}

int available_threads() {
  static const std::int64_t quota = cgroup_quota();
  cpu_set_t allowed;
  const bool known = sched_getaffinity(0, sizeof allowed, &allowed) == 0;
  return static_cast<int>(std::min(quota, known ? CPU_COUNT(&allowed) : sysconf(_SC_NPROCESSORS_ONLN)));
}

std::string device_name() {
  static const std::string processor = [] {
    const std::string name = line_after("/proc/cpuinfo", "model name\t: ");
    if (name.empty()) {
      return "Arm part " + line_after("/proc/cpuinfo", "CPU part\t: ");
    }
    // Virtual machines give many generations one name.
    return fmt::format("{}, family {} model {}", name, line_after("/proc/cpuinfo", "cpu family\t: "),
                       line_after("/proc/cpuinfo", "model\t\t: "));
  }();
  return fmt::format("{} ({})", processor, name_of(best_isa()));
}

}  // namespace strop::cpu
