#pragma once

#include <cstddef>
#include <vector>

namespace strop {

/// A summary of samples. Percentiles are interpolated between neighbours.
struct Statistics {
  std::size_t count = 0;
  double min = 0;
  double median = 0;
  double mean = 0;
  double p90 = 0;
  double p99 = 0;
  double max = 0;
  double deviation = 0;  ///< the sample standard deviation
};

/// There is at least one sample.
Statistics summarize(std::vector<double> samples);

}  // namespace strop
