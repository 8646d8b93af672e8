#pragma once

#include <cstddef>

namespace strop::cuda {

inline constexpr int kTuring = 75;
inline constexpr int kAmpere = 80;
inline constexpr int kHopper = 90;

/// What planning needs to know of a GPU. The defaults describe an H100.
struct Chip {
  int architecture = kHopper;  ///< the compute capability, times ten
  int multiprocessors = 132;
  std::size_t shared_bytes = 227 << 10;  ///< the most that one block may have
  std::size_t cache_bytes = 50 << 20;
  double cycles_per_second = 1.75e9;
  double bytes_per_second = 3e12;
  /// The multiply-adds from which a product is worth trying with cuBLAS or cuDNN, which take long to load.
  double least_work_for_libraries = 3e9;

  /// Whether a kernel can start before those that it depends on have ended.
  bool overlaps_launches() const { return architecture >= kHopper; }
  bool has_clusters() const { return architecture >= kHopper; }
  bool has_warp_groups() const { return architecture == kHopper; }

  /// The time of a kernel that runs for so many cycles, or moves so many bytes.
  double seconds_for(double cycles, double bytes) const;
};

}  // namespace strop::cuda
