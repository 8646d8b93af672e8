#pragma once

// An order lists axes as Transpose's permutation does: axis i of the result is the original's axis order[i].

#include <cstddef>
#include <numeric>
#include <utility>
#include <vector>

#include "base/shape.h"

namespace strop {

/// The items that `order` lists, which need not be all.
template <class T>
std::vector<T> permuted(const std::vector<T>& items, const Axes& order) {
  std::vector<T> result;
  result.reserve(order.size());
  for (const int axis : order) {
    result.push_back(items[axis]);
  }
  return result;
}

/// first, first + 1, ..., end - 1.
inline Axes axis_range(int first, int end) {
  Axes axes(static_cast<std::size_t>(end - first));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

inline Axes inverse(const Axes& order) {
  Axes result(order.size());
  for (std::size_t i = 0; i < order.size(); ++i) {
    result[order[i]] = static_cast<int>(i);
  }
  return result;
}

/// The order that swaps the last two axes.
inline Axes matrix_transposition(int rank) {
  Axes order = axis_range(0, rank);
  std::swap(order[rank - 2], order[rank - 1]);
  return order;
}

}  // namespace strop
