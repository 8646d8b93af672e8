#pragma once

#include <cstdint>

#include "strop/tensor.h"

namespace strop {

/// How results differ from their references. The sums cover the elements that are finite in both.
struct Deviation {
  double squared_difference = 0;
  double squared_result = 0;
  double squared_reference = 0;
  double reference_sum = 0;
  double largest_difference = 0;
  double largest_result = 0;  ///< in magnitude
  std::int64_t compared = 0;
  std::int64_t differing = 0;

  std::int64_t nans = 0;  ///< in the results
  std::int64_t infinities = 0;
  /// Elements that are not finite although their reference is.
  std::int64_t spoiled = 0;
  /// Elements whose reference is not finite, and which differ from it.
  std::int64_t unmatched = 0;

  /// The tensors have one size, and any types.
  void add(const Tensor& result, const Tensor& reference);

  /// The L2 norm of the difference over that of the reference; infinity if an element is spoiled.
  double relative() const;

  /// As `relative`, against the references less their mean. An offset that they all share, as logits often
  /// do, would hide the error; but near-constant references still count for a third of their norm.
  double relative_to_spread() const;

  /// Of the angle between results and references; 1 if both are zero.
  double cosine() const;
};

/// A tensor against itself, for its size and what is not finite in it.
Deviation census_of(const Tensor& tensor);

}  // namespace strop
