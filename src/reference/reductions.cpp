#include <algorithm>
#include <cmath>

#include "reference/layout.h"
#include "reference/numbers.h"
#include "reference/operators.h"

namespace strop::reference {
namespace {

/// Has `body` turn each row of the input along `axes` into a row of the result.
template <class T, class Result = T, class Body>
Tensor map_rows(const Call& call, const Axes& axes, Body body) {
  const Tensor rows = to_rows(call[0], axes);
  const Tensor result(dtype_of<Result>(), call.shape());
  const std::int64_t count = rows.shape()[0];
  const std::int64_t length = rows.shape()[1];
  const std::int64_t result_length = result.size() / count;
  for (std::int64_t row = 0; row < count; ++row) {
    body(rows.values<const T>().subspan(row * length, length),
         result.values<Result>().subspan(row * result_length, result_length));
  }
  return from_rows(result, axes, call.dtype(), result.shape());
}

template <class Body>
Tensor map_float_rows(const Call& call, const Axes& axes, Body body) {
  return call.dtype() == DType::f64 ? map_rows<double>(call, axes, body) : map_rows<float>(call, axes, body);
}

}  // namespace

Tensor compute(const op::Reduce& op, const Call& call) {
  return with_working_type(call.dtype(), [&]<class T>(T) {
    const auto start = identity<Sum<T>>(op.reduction, call.dtype());
    return map_rows<T>(call, op.axes, [&](std::span<const T> row, std::span<T> result) {
      Sum<T> total = start;
      for (const T x : row) {
        total = accumulate<Sum<T>>(op.reduction, total, x);
      }
      const bool divides =
          op.reduction == op::Reduction::mean && (std::is_floating_point_v<T> || !row.empty());
      result[0] = divides ? total / static_cast<Sum<T>>(row.size()) : total;
    });
  });
}

Tensor compute(const op::ArgExtreme& op, const Call& call) {
  return with_working_type(call[0].dtype(), [&]<class T>(T) {
    const auto beats = [&](T a, T b) { return !is_nan(b) && (is_nan(a) || (op.largest ? a > b : a < b)); };
    return map_rows<T, std::int64_t>(
        call, {op.axis}, [&](std::span<const T> row, std::span<std::int64_t> result) {
          std::int64_t best = 0;
          for (std::int64_t i = 1; i < std::ssize(row); ++i) {
            if (op.last_of_ties ? !beats(row[best], row[i]) : beats(row[i], row[best])) {
              best = i;
            }
          }
          result[0] = best;
        });
  });
}

Tensor compute(const op::Cumulate& op, const Call& call) {
  return with_working_type(call.dtype(), [&]<class T>(T) {
    const auto start = identity<Sum<T>>(op.reduction, call.dtype());
    return map_rows<T>(call, {op.axis}, [&](std::span<const T> row, std::span<T> result) {
      Sum<T> total = start;
      for (std::size_t step = 0; step < row.size(); ++step) {
        const std::size_t i = op.reverse ? row.size() - 1 - step : step;
        const auto next = accumulate<Sum<T>>(op.reduction, total, row[i]);
        result[i] = op.exclusive ? total : next;
        total = next;
      }
    });
  });
}

Tensor compute(const op::Softmax& op, const Call& call) {
  return map_float_rows(call, {op.axis}, [&](auto row, auto result) {
    const double largest = std::ranges::max(row);
    // Leaving the largest term, a one, out of the sum keeps a logarithm near zero accurate.
    double others = 0;
    double ties = -1;
    for (const double x : row) {
      (x == largest ? ties : others) += std::exp(x - largest);
    }
    const double sum = 1 + ties + others;
    const double log_sum = std::log1p(ties + others);
    std::ranges::transform(row, result.begin(), [&](double x) {
      return op.logarithm ? x - largest - log_sum : std::exp(x - largest) / sum;
    });
  });
}

Tensor compute(const op::Normalize& op, const Call& call) {
  return map_float_rows(call, op.axes, [&](auto row, auto result) {
    const auto length = static_cast<double>(row.size());
    double sum = 0;
    for (const double x : row) {
      sum += x;
    }
    const double center = op.center ? sum / length : 0;
    double squares = 0;
    for (const double x : row) {
      squares += (x - center) * (x - center);
    }
    const double deviation = std::sqrt(squares / length + op.epsilon);
    std::ranges::transform(row, result.begin(), [&](double x) { return (x - center) / deviation; });
  });
}

}  // namespace strop::reference
