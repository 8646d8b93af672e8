#pragma once

#include <cstdint>

namespace strop {

/// Rounds towards minus infinity. The divisor is not zero.
constexpr std::int64_t floor_div(std::int64_t dividend, std::int64_t divisor) {
  const std::int64_t quotient = dividend / divisor;
  const bool rounded_up = dividend % divisor != 0 && (dividend < 0) != (divisor < 0);
  return rounded_up ? quotient - 1 : quotient;
}

/// Rounds towards plus infinity. The divisor is not zero.
constexpr std::int64_t ceil_div(std::int64_t dividend, std::int64_t divisor) {
  const std::int64_t quotient = dividend / divisor;
  const bool rounded_down = dividend % divisor != 0 && (dividend < 0) == (divisor < 0);
  return rounded_down ? quotient + 1 : quotient;
}

constexpr std::int64_t round_up(std::int64_t value, std::int64_t multiple) {
  return ceil_div(value, multiple) * multiple;
}

}  // namespace strop
