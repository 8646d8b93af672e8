#include "measure/statistics.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <utility>

#include "base/error.h"

namespace strop {
namespace {

constexpr std::size_t kMostBlocks = 10;

/// Student's t for a two-sided 95% interval, from so many samples.
double t_factor(std::size_t samples) {
  constexpr std::array<double, kMostBlocks - 1> kFromTwoSamples = {12.706, 4.303, 3.182, 2.776, 2.571,
                                                                   2.447,  2.365, 2.306, 2.262};
  return kFromTwoSamples.at(std::min(samples, kMostBlocks) - 2);
}

Statistics summarize_logarithms(std::span<const double> samples) {
  std::vector<double> logarithms(samples.size());
  std::ranges::transform(samples, logarithms.begin(), [](double sample) { return std::log(sample); });
  return summarize(std::move(logarithms));
}

double standard_error(const Statistics& summary) {
  return summary.deviation / std::sqrt(static_cast<double>(summary.count));
}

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
          .p95 = percentile(samples, 0.95),
          .p99 = percentile(samples, 0.99),
          .max = samples.back(),
          .deviation = std::sqrt(squares / std::max(count - 1, 1.0))};
}

std::vector<double> block_medians(std::span<const double> samples) {
  const std::size_t blocks = std::min(samples.size(), kMostBlocks);
  const auto start_of = [&](std::size_t block) {
    return samples.begin() + static_cast<std::ptrdiff_t>(samples.size() * block / blocks);
  };
  std::vector<double> medians(blocks);
  for (std::size_t block = 0; block < blocks; ++block) {
    medians[block] = summarize({start_of(block), start_of(block + 1)}).median;
  }
  return medians;
}

std::optional<double> relative_uncertainty(std::span<const double> blocks) {
  if (blocks.size() < 2) {
    return std::nullopt;
  }
  return std::expm1(t_factor(blocks.size()) * standard_error(summarize_logarithms(blocks)));
}

Estimate relative_change(std::span<const double> old_blocks, std::span<const double> new_blocks) {
  const std::size_t fewest = std::min(old_blocks.size(), new_blocks.size());
  require(fewest >= 2, "a comparison needs at least two runs on each side");
  const Statistics before = summarize_logarithms(old_blocks);
  const Statistics after = summarize_logarithms(new_blocks);
  // Welch's interval, with the cautious count of degrees of freedom.
  const double margin = t_factor(fewest) * std::hypot(standard_error(before), standard_error(after));
  const double shift = after.mean - before.mean;
  return {std::expm1(shift), std::expm1(shift - margin), std::expm1(shift + margin)};
}

}  // namespace strop
