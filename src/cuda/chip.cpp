#include "cuda/chip.h"

#include <algorithm>

namespace strop::cuda {

double Chip::seconds_for(double cycles, double bytes) const {
  constexpr double kLaunchSeconds = 1e-6;
  constexpr double kCacheGain = 1.7;
  const bool stays_cached = 2 * bytes < static_cast<double>(cache_bytes);
  const double moving = bytes / (bytes_per_second * (stays_cached ? kCacheGain : 1));
  const double computing = cycles / cycles_per_second;
  // The two never overlap wholly, and the lesser should still tell equals apart.
  return kLaunchSeconds + std::max(computing, moving) + 0.2 * std::min(computing, moving);
}

}  // namespace strop::cuda
