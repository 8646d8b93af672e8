#include "calibrate/histogram.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>

namespace strop::calibration {
namespace {

constexpr double kSteps = 255;

/// Chooses how many of a histogram's bins a range keeps.
class Cutter {
 public:
  Cutter(std::span<const std::uint64_t> counts, double width, Range extremes)
      : counts_(counts.begin(), counts.end()), width_(width), extremes_(extremes) {
    while (!counts_.empty() && counts_.back() == 0) {
      counts_.pop_back();
    }
  }

  Range range_of(std::size_t kept) const {
    const double limit = static_cast<double>(kept) * width_;
    return {static_cast<float>(std::clamp<double>(extremes_.low, -limit, 0)),
            static_cast<float>(std::clamp<double>(extremes_.high, 0, limit))};
  }

  std::size_t by(RangeMethod method) const {
    switch (method) {
      case RangeMethod::percentile:
        return percentile();
      case RangeMethod::entropy:
        return cheapest(&Cutter::divergence);
      case RangeMethod::least_error:
        return cheapest(&Cutter::squared_error);
      case RangeMethod::min_max:
        break;
    }
    return counts_.size();
  }

 private:
  double count_between(std::size_t begin, std::size_t end) const {
    return std::accumulate(counts_.data() + begin, counts_.data() + end, 0.0);
  }

  /// In bins.
  double step_of(std::size_t kept) const {
    const Range range = range_of(kept);
    return (static_cast<double>(range.high) - range.low) / kSteps / width_;
  }

  std::size_t percentile() const {
    constexpr double kClippedShare = 1e-5;
    double spare = kClippedShare * count_between(0, counts_.size());
    std::size_t kept = counts_.size();
    while (kept > 1 && counts_[kept - 1] <= spare) {
      spare -= counts_[--kept];
    }
    return kept;
  }

  std::size_t cheapest(double (Cutter::*cost_of)(std::size_t) const) const {
    constexpr std::size_t kFewestBins = 128;
    constexpr std::size_t kStride = 16;
    std::size_t best = counts_.size();
    double least = std::numeric_limits<double>::infinity();
    for (std::size_t kept = counts_.size(); kept >= kFewestBins; kept -= kStride) {
      if (const double cost = (this->*cost_of)(kept); cost < least) {
        least = cost;
        best = kept;
      }
    }
    return best;
  }

  /// Of rounding the values that are kept and clipping the others, in square bins.
  double squared_error(std::size_t kept) const {
    const double step = step_of(kept);
    double error = count_between(0, kept) * step * step / 12;
    for (std::size_t bin = kept; bin < counts_.size(); ++bin) {
      const double excess = static_cast<double>(bin - kept) + 0.5;
      error += counts_[bin] * excess * excess;
    }
    return error;
  }

  /// Kullback and Leibler's, from the clipped distribution to the one in which the values that are kept are
  /// spread evenly over the occupied bins of their step.
  double divergence(std::size_t kept) const {
    const double inside = count_between(0, kept);
    const double clipped = count_between(kept, counts_.size());
    if (clipped > inside) {
      return std::numeric_limits<double>::infinity();  // A few bins would match all too well.
    }
    const auto count_at = [&](std::size_t bin) { return counts_[bin] + (bin == kept - 1 ? clipped : 0); };
    const double step = std::max(step_of(kept), 1.0);
    double sum = 0;
    for (std::size_t level = 1, begin = 0; begin < kept; ++level) {
      const std::size_t end = std::min(kept, static_cast<std::size_t>(static_cast<double>(level) * step));
      double occupied = 0;
      for (std::size_t bin = begin; bin < end; ++bin) {
        occupied += count_at(bin) > 0 ? 1 : 0;
      }
      // A step that only clipped values reach counts as half a value.
      const double spread = std::max(count_between(begin, end), 0.5) / inside / std::max(occupied, 1.0);
      for (; begin < end; ++begin) {
        const double share = count_at(begin) / (inside + clipped);
        sum += share > 0 ? share * std::log(share / spread) : 0;
      }
    }
    return sum;
  }

  std::vector<double> counts_;
  double width_;
  Range extremes_;
};

}  // namespace

void Histogram::add(std::span<const float> values, float largest) {
  constexpr std::size_t kBlock = 1024;
  if (largest == 0) {
    return;
  }
  grow_to(largest);
  const auto bins_per_unit = static_cast<float>(1 / width_);
  std::array<float, kBlock> counted = {};
  for (std::size_t begin = 0; begin < values.size(); begin += kBlock) {
    // Half of a ReLU's results are zero, at random, so a branch for each would be mispredicted.
    std::size_t count = 0;
    for (const float value : values.subspan(begin, std::min(kBlock, values.size() - begin))) {
      counted[count] = value;
      count += value != 0 ? 1 : 0;
    }
    for (const float value : std::span(counted).first(count)) {
      ++counts_[static_cast<int>(std::abs(value) * bins_per_unit)];
    }
  }
}

void Histogram::grow_to(float largest) {
  if (width_ == 0) {
    width_ = std::max<double>(std::exp2(std::ilogb(largest) + 1) / kBins, std::numeric_limits<float>::min());
  }
  for (; largest >= width_ * kBins; width_ *= 2) {
    for (std::size_t bin = 0; bin < kBins; ++bin) {
      counts_[bin] = bin < kBins / 2 ? counts_[2 * bin] + counts_[2 * bin + 1] : 0;
    }
  }
}

Range Histogram::choose(RangeMethod method, Range extremes) const {
  const Cutter cutter(counts_, width_, extremes);
  return cutter.range_of(cutter.by(method));
}

}  // namespace strop::calibration
