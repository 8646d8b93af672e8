#pragma once

// Short ways to make tensors, and to say what is expected of them and of failures.

#include <gtest/gtest.h>

#include <cmath>
#include <functional>
#include <numeric>
#include <string>
#include <vector>

#include "base/convert.h"
#include "strop/error.h"

namespace strop::test {

inline Tensor tensor(DType dtype, const Shape& shape, const std::vector<double>& values) {
  return convert(Tensor::of(shape, values), dtype);
}

inline Tensor floats(const Shape& shape, const std::vector<double>& values) {
  return tensor(DType::f32, shape, values);
}

inline Tensor integers(const Shape& shape, const std::vector<std::int64_t>& values) {
  return Tensor::of(shape, values);
}

/// 0, 1, 2 and so on.
inline Tensor counting(const Shape& shape, DType dtype = DType::f32) {
  std::vector<double> values(element_count(shape));
  std::iota(values.begin(), values.end(), 0);
  return tensor(dtype, shape, values);
}

/// The same type and shape, and elements within `tolerance` of each other or both NaN.
inline testing::AssertionResult same(const Tensor& actual, const Tensor& expected, double tolerance = 0) {
  if (actual.dtype() != expected.dtype() || actual.shape() != expected.shape()) {
    return testing::AssertionFailure()
           << "it is " << name_of(actual.dtype()) << " " << to_string(actual.shape());
  }
  const auto close = [&](double a, double b) {
    return a == b || std::abs(a - b) <= tolerance || (std::isnan(a) && std::isnan(b));
  };
  const std::vector<double> values = to_vector<double>(actual);
  if (!std::ranges::equal(values, to_vector<double>(expected), close) ||
      (is_integer(actual.dtype()) && to_vector<std::int64_t>(actual) != to_vector<std::int64_t>(expected))) {
    return testing::AssertionFailure() << "it holds " << testing::PrintToString(values);
  }
  return testing::AssertionSuccess();
}

/// `action` must throw an Error whose message holds `words`.
inline testing::AssertionResult fails(const std::string& words, const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    const std::string message = error.what();
    return testing::AssertionResult(message.find(words) != std::string::npos) << "it says: " << message;
  }
  return testing::AssertionFailure() << "it does not fail";
}

}  // namespace strop::test
