#pragma once

// Arithmetic happens in four working types, each of which holds several DTypes exactly.

#include <cmath>
#include <cstdint>
#include <type_traits>

#include "base/convert.h"
#include "graph/ops.h"

namespace strop::reference {

inline DType working_dtype(DType dtype) {
  if (is_float(dtype)) {
    return dtype == DType::f64 ? DType::f64 : DType::f32;
  }
  return dtype == DType::u64 ? DType::u64 : DType::i64;
}

/// Calls `body` with a value of the working type for `dtype`.
template <class Body>
auto with_working_type(DType dtype, Body body) {
  switch (working_dtype(dtype)) {
    case DType::f32:
      return body(float{});
    case DType::f64:
      return body(double{});
    case DType::u64:
      return body(std::uint64_t{});
    default:
      return body(std::int64_t{});
  }
}

/// The type in which sums of T are kept.
template <class T>
using Sum = std::conditional_t<std::is_floating_point_v<T>, double, T>;

template <class T>
T* elements(const Tensor& tensor) {
  return tensor.values<T>().data();
}

template <class T>
bool is_nan(T x) {
  return std::is_floating_point_v<T> && std::isnan(static_cast<double>(x));
}

/// A NaN on either side wins, as it does in `larger`.
template <class T>
T smaller(T a, T b) {
  return a < b || is_nan(a) ? a : b;
}

template <class T>
T larger(T a, T b) {
  return a > b || is_nan(a) ? a : b;
}

/// One step of a reduction. A mean is a sum until its end.
template <class T>
T accumulate(op::Reduction reduction, T total, T x) {
  using Wrapping = std::conditional_t<std::is_integral_v<T>, std::uint64_t, T>;
  switch (reduction) {
    case op::Reduction::product:
      return static_cast<T>(static_cast<Wrapping>(total) * static_cast<Wrapping>(x));
    case op::Reduction::minimum:
      return smaller(total, x);
    case op::Reduction::maximum:
      return larger(total, x);
    default:
      return static_cast<T>(static_cast<Wrapping>(total) + static_cast<Wrapping>(x));
  }
}

/// What a scatter leaves in a place.
template <class T>
T combined(op::Combine combine, T old_value, T update) {
  switch (combine) {
    case op::Combine::add:
      return old_value + update;
    case op::Combine::multiply:
      return old_value * update;
    case op::Combine::minimum:
      return smaller(old_value, update);
    case op::Combine::maximum:
      return larger(old_value, update);
    default:
      return update;
  }
}

/// What a reduction of no elements of `dtype` gives.
template <class T>
T identity(op::Reduction reduction, DType dtype) {
  double number = reduction == op::Reduction::product ? 1 : 0;
  if (reduction == op::Reduction::minimum) {
    number = HUGE_VAL;
  } else if (reduction == op::Reduction::maximum && dtype != DType::boolean) {
    number = -HUGE_VAL;
  }
  return to_vector<T>(convert(Tensor::of<double>({}, {number}), dtype))[0];
}

}  // namespace strop::reference
