#include "measure/statistics.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/error.h"

namespace strop {
namespace {

double percentile(const std::vector<double>& sorted, double share) {
  const double position = share * static_cast<double>(sorted.size() - 1);
  const auto below = static_cast<std::size_t>(position);
  const std::size_t above = std::min(below + 1, sorted.size() - 1);
  return std::lerp(sorted[below], sorted[above], position - static_cast<double>(below));
}

}  // namespace

Statistics summarize(std::vector<double> samples) {
  require(!samples.empty(), "there are no samples to summarise");
  std::ranges::sort(samples);
  const auto count = static_cast<double>(samples.size());
  const double mean = std::accumulate(samples.begin(), samples.end(), 0.0) / count;
  double squares = 0;
  for (const double sample : samples) {
    squares += (sample - mean) * (sample - mean);
  }
  return {.count = samples.size(),
          .min = samples.front(),
          .median = percentile(samples, 0.5),
          .mean = mean,
          .p90 = percentile(samples, 0.9),
          .p99 = percentile(samples, 0.99),
          .max = samples.back(),
          .deviation = std::sqrt(squares / std::max(count - 1, 1.0))};
}

}  // namespace strop
