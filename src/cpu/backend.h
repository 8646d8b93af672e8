#pragma once

#include <memory>
#include <string>

#include "plan/device.h"

namespace strop::cpu {

const Device& device();

std::unique_ptr<Backend> make_backend(BackendOptions options, std::shared_ptr<WeightStore> store);

/// The cores that this process may use, by its affinity and its cgroup's quota.
int available_threads();

/// The processor and the instruction set in use, such as "AMD EPYC (avx512)". Packed weights and timings
/// hold only where this is the same.
std::string device_name();

/// Whether a permit for bf16 speeds up arithmetic here, and not only the reading of weights.
bool has_16_bit_products();

/// What this machine can do at best under a permit for that precision, measured now.
Roofline measure_roofline(int threads, Precision precision = Precision::fp32);

}  // namespace strop::cpu
