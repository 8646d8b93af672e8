#include "measure/accuracy.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/convert.h"

namespace strop {

double AccuracyMeasure::between(const Tensor& result, const Tensor& reference) const {
  const std::vector<double> got = to_vector<double>(result);
  const std::vector<double> wanted = to_vector<double>(reference);
  if (got == wanted) {
    return 0;
  }
  if (name == "cos") {
    const auto dot = [](const std::vector<double>& a, const std::vector<double>& b) {
      return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
    };
    return 1 - dot(got, wanted) / std::sqrt(dot(got, got) * dot(wanted, wanted));
  }

  double beyond = 0;
  double sum = 0;
  double squares = 0;
  double largest = 0;
  for (std::size_t at = 0; at < got.size(); ++at) {
    const double difference = got[at] == wanted[at] ? 0 : std::abs(got[at] - wanted[at]);
    const double tolerance = absolute_tolerance + relative_tolerance * std::abs(wanted[at]);
    beyond += std::isfinite(difference) && difference <= tolerance ? 0 : 1;
    sum += difference;
    squares += difference * difference;
    largest = std::max(largest, difference);
  }
  if (name == "lInf") {
    return std::isnan(sum) ? sum : largest;
  }
  const double total = name == "l0" ? beyond : (name == "l1" ? sum : squares);
  return total / static_cast<double>(got.size());
}

}  // namespace strop
