#include "plan/deviation.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/convert.h"

namespace strop {
namespace {

template <class T>
void add_elements(const Tensor& result, const Tensor& reference, Deviation& total) {
  const Tensor converted_result = convert(result, dtype_of<T>());
  const Tensor converted_reference = convert(reference, dtype_of<T>());
  const std::span<const T> results = converted_result.values<const T>();
  const std::span<const T> references = converted_reference.values<const T>();
  for (std::size_t at = 0; at < results.size(); ++at) {
    const double got = results[at];
    const double wanted = references[at];
    if (std::isfinite(got) && std::isfinite(wanted)) {
      total.squared_difference += (got - wanted) * (got - wanted);
      total.squared_result += got * got;
      total.squared_reference += wanted * wanted;
      total.reference_sum += wanted;
      total.largest_difference = std::max(total.largest_difference, std::abs(got - wanted));
      total.largest_result = std::max(total.largest_result, std::abs(got));
      ++total.compared;
      total.differing += got != wanted ? 1 : 0;
      continue;
    }
    total.nans += std::isnan(got) ? 1 : 0;
    total.infinities += std::isinf(got) ? 1 : 0;
    if (std::isfinite(wanted)) {
      ++total.spoiled;
    } else if (got != wanted && !(std::isnan(got) && std::isnan(wanted))) {
      ++total.unmatched;
    }
  }
}

}  // namespace

void Deviation::add(const Tensor& result, const Tensor& reference) {
  if (result.dtype() == DType::f32 && reference.dtype() == DType::f32) {
    add_elements<float>(result, reference, *this);
  } else {
    add_elements<double>(result, reference, *this);
  }
}

Deviation census_of(const Tensor& tensor) {
  Deviation census;
  census.add(tensor, tensor);
  return census;
}

double Deviation::relative() const {
  if (spoiled > 0) {
    return std::numeric_limits<double>::infinity();
  }
  // Against nothing but zeros, the whole of any result is error.
  const double size = squared_reference > 0 ? squared_reference : squared_difference;
  return size > 0 ? std::sqrt(squared_difference / size) : 0;
}

double Deviation::relative_to_spread() const {
  constexpr double kLeastShare = 1.0 / 9;
  const double norms = squared_reference * static_cast<double>(compared);
  const double share = norms > 0 ? 1 - reference_sum * reference_sum / norms : 1;
  return relative() / std::sqrt(std::max(share, kLeastShare));
}

double Deviation::cosine() const {
  const double norms = std::sqrt(squared_result) * std::sqrt(squared_reference);
  if (norms == 0) {
    return squared_difference == 0 ? 1 : 0;
  }
  return std::clamp((squared_result + squared_reference - squared_difference) / (2 * norms), -1.0, 1.0);
}

}  // namespace strop
