#pragma once

#include <span>
#include <vector>

#include "cpu/tactics/multiplier.h"

namespace strop::cpu {

/// One panel of weights, with the scale of each column.
struct ScaledPanel {
  std::int64_t width = 0;
  std::vector<float> weights;
  std::vector<float> scales = std::vector<float>(width, 1);

  std::span<float> row(std::int64_t k) { return std::span(weights).subspan(k * width, width); }
  std::int64_t depth() const { return std::ssize(weights) / width; }

  /// The sum of the squares in each column.
  std::vector<double> column_squares();
};

/// The panels of a matrix, for methods that round in proportion to the largest terms of a sum. Every row and
/// column is brought to a root mean square near one, by powers of two, which is exact. The left side is to
/// take up the rows' scales, which go to `factors`: a large input that meets small weights then rounds as
/// little as it matters. Their signs are scrambled, so that inputs that are all positive do not pile up.
std::vector<ScaledPanel> balance(const Multiplier& multiplier, const Multiplier::Columns& columns,
                                 std::span<float> factors);

}  // namespace strop::cpu
