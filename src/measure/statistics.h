#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

namespace strop {

/// A summary of samples. Percentiles are interpolated between neighbours.
struct Statistics {
  std::size_t count = 0;
  double min = 0;
  double median = 0;
  double mean = 0;
  double p90 = 0;
  double p95 = 0;
  double p99 = 0;
  double max = 0;
  double deviation = 0;  ///< the sample standard deviation
};

/// There is at least one sample.
Statistics summarize(std::vector<double> samples);

/// The medians of up to ten consecutive blocks of the samples. Neighbouring runs are alike, so intervals
/// taken from single runs would be far too narrow; blocks are much nearer to independent.
std::vector<double> block_medians(std::span<const double> samples);

/// A value and its 95% confidence interval.
struct Estimate {
  double value = 0;
  double low = 0;
  double high = 0;
};

/// Half the width of the 95% interval of the blocks' geometric mean, as a share of it. Empty for one block.
std::optional<double> relative_uncertainty(std::span<const double> blocks);

/// The ratio of the geometric means, less one. Each side has at least two blocks, all positive.
Estimate relative_change(std::span<const double> old_blocks, std::span<const double> new_blocks);

}  // namespace strop
