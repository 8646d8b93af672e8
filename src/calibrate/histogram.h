#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "calibrate/calibration.h"

namespace strop::calibration {

/// Counts magnitudes in bins that double in width as larger ones arrive. Doubling merges bins exactly, so
/// the order of arrival does not matter. Zeros are not counted, since every range holds them exactly.
class Histogram {
 public:
  /// The values are finite, and none is larger in magnitude than `largest`.
  void add(std::span<const float> values, float largest);

  /// The part of `extremes`, which bound all the values, that 8 bits should span.
  Range choose(RangeMethod method, Range extremes) const;

 private:
  static constexpr std::size_t kBins = 4096;

  void grow_to(float largest);

  std::vector<std::uint64_t> counts_ = std::vector<std::uint64_t>(kBins);
  double width_ = 0;  ///< a power of two, once there are counts
};

}  // namespace strop::calibration
