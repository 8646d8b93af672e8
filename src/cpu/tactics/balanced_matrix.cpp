#include "cpu/tactics/balanced_matrix.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

namespace strop::cpu {
namespace {

/// The power of two nearest to the root of a mean square, or zero for zero.
float scale_for(double mean_square) {
  return mean_square > 0 ? std::ldexp(1.0F, std::clamp((std::ilogb(mean_square) + 1) >> 1, -120, 120)) : 0;
}

float reciprocal_or_zero(float scale) {
  return scale != 0 ? 1 / scale : 0;
}

void normalize_columns(ScaledPanel& panel) {
  const std::vector<double> squares = panel.column_squares();
  std::vector<float> inverses;
  for (std::int64_t column = 0; column < panel.width; ++column) {
    const float scale = scale_for(squares[column] / static_cast<double>(panel.depth()));
    panel.scales[column] *= scale;
    inverses.push_back(reciprocal_or_zero(scale));
  }
  for (std::int64_t k = 0; k < panel.depth(); ++k) {
    std::ranges::transform(panel.row(k), inverses, panel.row(k).begin(), std::multiplies());
  }
}

void normalize_rows(std::vector<ScaledPanel>& panels, std::int64_t columns, std::span<float> factors) {
  std::mt19937 signs;
  for (std::int64_t k = 0; k < std::ssize(factors); ++k) {
    double squares = 0;
    for (ScaledPanel& panel : panels) {
      squares += std::transform_reduce(panel.row(k).begin(), panel.row(k).end(), panel.row(k).begin(), 0.0F);
    }
    factors[k] = scale_for(squares / static_cast<double>(columns)) * (signs() % 2 == 0 ? 1.0F : -1.0F);
    for (ScaledPanel& panel : panels) {
      std::ranges::for_each(panel.row(k),
                            [scale = reciprocal_or_zero(factors[k])](float& weight) { weight *= scale; });
    }
  }
}

}  // namespace

std::vector<double> ScaledPanel::column_squares() {
  std::vector<double> squares(width);
  for (std::int64_t k = 0; k < depth(); ++k) {
    std::ranges::transform(row(k), squares, squares.begin(),
                           [](double w, double sum) { return sum + w * w; });
  }
  return squares;
}

std::vector<ScaledPanel> balance(const Multiplier& multiplier, const Multiplier::Columns& columns,
                                 std::span<float> factors) {
  std::vector<ScaledPanel> panels;
  for (std::int64_t panel = 0; panel < std::ssize(multiplier.panels()); ++panel) {
    const std::int64_t width = multiplier.width_of(panel);
    panels.push_back({width, std::vector<float>(factors.size() * width)});
    columns(multiplier.panels()[panel], width, panels.back().weights.data());
    normalize_columns(panels.back());
  }
  normalize_rows(panels, multiplier.panels().back().end, factors);
  std::ranges::for_each(panels, normalize_columns);
  return panels;
}

}  // namespace strop::cpu
