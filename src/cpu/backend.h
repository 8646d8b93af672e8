#pragma once

#include <memory>
#include <string>

#include "base/log.h"
#include "plan/backend.h"
#include "plan/tuner.h"
#include "plan/weight_store.h"

namespace strop::cpu {

struct Options {
  /// The most threads that a run uses, the caller's included.
  int threads = 1;
  /// Null chooses by estimate alone.
  std::shared_ptr<Tuner> tuner;
  Log log;
};

std::unique_ptr<Backend> make_backend(Options options, std::shared_ptr<WeightStore> store);

/// The cores that this process may use, by its affinity and its cgroup's quota.
int available_threads();

/// The processor and the instruction set in use, such as "AMD EPYC (avx512)". Packed weights and timings
/// hold only where this is the same.
std::string device_name();

/// What this machine can do at best, measured now in about a tenth of a second.
struct Roofline {
  double flops = 0;             ///< float32 operations a second, in plain multiply-adds
  double bytes_per_second = 0;  ///< read from main memory
};

Roofline measure_roofline(int threads);

}  // namespace strop::cpu
