#pragma once

namespace strop::cpu {

/// Winograd's minimal filtering F(outputs, taps) along one axis: the input and the taps are evaluated at
/// `points()` points, multiplied there, and interpolated back.
///
/// The points are zero (if their number is even), pairs of opposite numbers, and infinity, in that order. The
/// pairs let both transforms share most of their arithmetic. F(1, 1) does nothing.
struct ToomCook {
  int outputs = 1;
  int taps = 1;

  bool operator==(const ToomCook&) const = default;

  constexpr int points() const { return outputs + taps - 1; }
  constexpr int zeros() const { return 1 - points() % 2; }
  constexpr int pairs() const { return (points() - 1) / 2; }

  /// The positive point of a pair. Of all multiples of 1/8, whose powers floats hold exactly, these amplify
  /// rounding errors least: in two dimensions, two to five times less than the customary 1, 2 and 1/2.
  constexpr double magnitude(int pair) const {
    constexpr double kByPoints[][3] = {{1},        {1}, {0.375, 1.25}, {0.625, 1.5}, {0.25, 0.875, 1.75},
                                       {1, 2, 0.5}};
    return kByPoints[points() - 3][pair];
  }

  /// The coefficient of x^(2 * power) in the product of x^2 - magnitude^2 over all pairs but `left_out`.
  constexpr double coefficient(int power, int left_out = -1) const {
    double product[4] = {1, 0, 0, 0};
    for (int pair = 0; pair < pairs(); ++pair) {
      for (int i = 3; i >= 0 && pair != left_out; --i) {
        product[i] = (i > 0 ? product[i - 1] : 0) - magnitude(pair) * magnitude(pair) * product[i];
      }
    }
    return product[power];
  }

  /// What a tap contributes to the weight at a point. It carries all the divisions of the interpolation.
  constexpr double weight_factor(int point, int tap) const {
    if (point == points() - 1) {
      return tap == taps - 1 ? 1 : 0;
    }
    double factor = 1;
    for (int other = 0; other < points() - 1; ++other) {
      factor /= other != point ? value(point) - value(other) : 1;
    }
    for (int power = 0; power < tap; ++power) {
      factor *= value(point);
    }
    return factor;
  }

 private:
  constexpr double value(int point) const {
    const int index = point - zeros();
    return index < 0 ? 0 : magnitude(index / 2) * (index % 2 == 0 ? 1 : -1);
  }
};

}  // namespace strop::cpu
