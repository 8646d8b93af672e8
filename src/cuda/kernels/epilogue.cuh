#pragma once

#include "functions.cuh"
#include "view.cuh"

/// An element-wise program over a kernel's results and further tensors of the same shape. Fetching and
/// applying are apart, so that a kernel can do its own work while the operands arrive.
template <class Formula, class... Views>
struct Epilogue {
  template <class Of, int kWidth>
  struct Operand {
    typename Of::template Raw<kWidth> raw;
  };

  template <int kWidth>
  struct Operands : Operand<Views, kWidth>... {};

  template <int kWidth>
  static Operands<kWidth> fetch(const Arguments& arguments, unsigned row, unsigned column) {
    return {{Views::template read<kWidth>(arguments, row, column)}...};
  }

  template <class T, int kWidth>
  static auto apply(const Vector<T, kWidth>& values, const Operands<kWidth>& operands) {
    const auto element = [&](int at) {
      return Formula::apply(values[at], static_cast<const Operand<Views, kWidth>&>(operands).raw[at]...);
    };
    Vector<decltype(element(0)), kWidth> results;
#pragma unroll
    for (int at = 0; at < kWidth; ++at) {
      results[at] = element(at);
    }
    return results;
  }
};
