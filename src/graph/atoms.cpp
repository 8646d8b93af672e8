// The functions of Dims that are not polynomials, each with the rules that simplify it.

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/arithmetic.h"
#include "base/error.h"
#include "graph/polynomial.h"

namespace strop {
namespace {

using Kind = Atom::Kind;

constexpr Bounds kAnyInteger;

/// The largest number that divides `start` and every term's coefficient.
std::int64_t common_factor(const std::vector<Term>& terms, std::int64_t start) {
  for (const Term& term : terms) {
    if (start == kAnyInteger.low || term.coefficient == kAnyInteger.low) {
      return 1;
    }
    start = std::gcd(start, term.coefficient);
  }
  return start;
}

/// Divides every term exactly, and the constant rounding down.
Dim divide_coefficients(Dim::Expression sum, std::int64_t divisor) {
  for (Term& term : sum.terms) {
    term.coefficient /= divisor;
  }
  sum.constant = floor_div(sum.constant, divisor);
  return Dim::of(std::move(sum));
}

/// For a dividend whose coefficients are all smaller than the divisor.
Dim floor_div_reduced(const Dim& dividend, std::int64_t divisor) {
  const Bounds bounds = {floor_div(bounds_of(dividend).low, divisor),
                         floor_div(bounds_of(dividend).high, divisor)};
  if (bounds.low == bounds.high) {
    return bounds.low;
  }
  const Dim::Expression& sum = *dividend.expression();
  if (const std::int64_t factor = common_factor(sum.terms, divisor); factor > 1) {
    return floor_div(divide_coefficients(sum, factor), Dim(divisor / factor));
  }
  // floor((floor(x / d) + k) / e) = floor((x + k d) / (d e)), which keeps a stack of strides flat.
  const Dim variable = dividend - sum.constant;
  if (const Atom* inner = as_atom(variable, Kind::floor_div)) {
    const Bounds inner_divisor = bounds_of(inner->operands[1]);
    if (inner_divisor.low == inner_divisor.high && inner_divisor.low > 0 &&
        inner_divisor.low <= kLargestSize / divisor) {
      return floor_div(inner->operands[0] + sum.constant * inner_divisor.low,
                       Dim(inner_divisor.low * divisor));
    }
  }
  return to_dim(Atom{Kind::floor_div, {dividend, divisor}, bounds});
}

Dim floor_div_by_positive(const Dim& dividend, std::int64_t divisor) {
  Dim::Expression whole = expression_of(dividend);
  Dim::Expression rest = whole;
  for (Term& term : rest.terms) {
    term.coefficient %= divisor;
  }
  rest.constant %= divisor;
  rest.constant += rest.constant < 0 ? divisor : 0;
  return divide_coefficients(std::move(whole), divisor) +
         floor_div_reduced(Dim::of(std::move(rest)), divisor);
}

Dim floor_div_by_unknown(const Dim& dividend, const Dim& divisor) {
  const Dim::Expression& sum = *divisor.expression();
  const std::int64_t factor = common_factor(sum.terms, sum.constant);
  if (const std::optional<Dim> quotient = divide_exactly(dividend, divide_coefficients(sum, factor))) {
    return floor_div(*quotient, Dim(factor));
  }
  const bool natural = bounds_of(dividend).low >= 0 && bounds_of(divisor).low >= 0;
  return to_dim(Atom{
      Kind::floor_div, {dividend, divisor}, natural ? Bounds{0, bounds_of(dividend).high} : kAnyInteger});
}

/// The operands of an associative function of `a` and `b`, sorted and distinct.
Dims flattened(Kind kind, const Dim& a, const Dim& b) {
  Dims operands;
  for (const Dim& side : {a, b}) {
    if (const Atom* atom = as_atom(side, kind)) {
      operands.insert(operands.end(), atom->operands.begin(), atom->operands.end());
    } else {
      operands.push_back(side);
    }
  }
  std::ranges::sort(operands, [](const Dim& x, const Dim& y) { return std::is_lt(compare(x, y)); });
  operands.erase(std::unique(operands.begin(), operands.end()), operands.end());
  return operands;
}

/// Removes each operand that another which stays makes needless.
template <class Supersedes>
void remove_superseded(Dims& operands, Supersedes supersedes) {
  constexpr std::size_t kMostOperands = 16;
  if (operands.size() > kMostOperands) {
    throw NeedsShapes();
  }
  for (std::size_t i = operands.size(); i-- > 0;) {
    const Dim& operand = operands[i];
    if (std::ranges::any_of(
            operands, [&](const Dim& other) { return &other != &operand && supersedes(other, operand); })) {
      operands.erase(operands.begin() + static_cast<std::ptrdiff_t>(i));
    }
  }
}

Dim extreme(Kind kind, const Dim& a, const Dim& b) {
  const auto pick = [kind](std::int64_t x, std::int64_t y) {
    return kind == Kind::min ? std::min(x, y) : std::max(x, y);
  };
  if (a.is_constant() && b.is_constant()) {
    return pick(a.value(), b.value());
  }
  Dims operands = flattened(kind, a, b);
  remove_superseded(operands, [kind](const Dim& winner, const Dim& loser) {
    const Bounds lead = bounds_of_difference(winner, loser);
    return kind == Kind::min ? lead.high <= 0 : lead.low >= 0;
  });
  if (operands.size() == 1) {
    return operands[0];
  }
  const Bounds bounds = {pick(bounds_of(a).low, bounds_of(b).low),
                         pick(bounds_of(a).high, bounds_of(b).high)};
  return to_dim(Atom{kind, std::move(operands), bounds});
}

/// Whether `capped` is min(size, c) with c above 1, as a table of positions cut to a length is. That is 1
/// only where `size` is, so the two broadcast to `size` or not at all.
bool is_capped(const Dim& size, const Dim& capped) {
  const Atom* atom = as_atom(capped, Kind::min);
  return atom != nullptr && std::ranges::count(atom->operands, size) == 1 &&
         std::ranges::all_of(atom->operands, [&](const Dim& x) { return x == size || bounds_of(x).low > 1; });
}

}  // namespace

Dim floor_div(const Dim& dividend, const Dim& divisor) {
  if (!divisor.is_constant()) {
    return floor_div_by_unknown(dividend, divisor);
  }
  const std::int64_t number = divisor.value();
  require(number != 0, "a size is divided by zero");
  if (number == 1 || number == -1) {
    return dividend * number;
  }
  if (dividend.is_constant()) {
    return floor_div(dividend.value(), number);
  }
  if (number == kAnyInteger.low) {
    return to_dim(Atom{Kind::floor_div, {dividend, divisor}, {-1, 1}});
  }
  return number > 0 ? floor_div_by_positive(dividend, number) : floor_div_by_positive(-dividend, -number);
}

Dim ceil_div(const Dim& dividend, const Dim& divisor) {
  if (divisor.is_constant() && divisor.value() > 0 && dividend != kAnyInteger.low) {
    return floor_div(dividend - 1, divisor) + 1;
  }
  return -floor_div(-dividend, divisor);
}

Dim min(const Dim& a, const Dim& b) {
  return extreme(Kind::min, a, b);
}

Dim max(const Dim& a, const Dim& b) {
  return extreme(Kind::max, a, b);
}

Dim if_negative(const Dim& test, const Dim& negative, const Dim& otherwise) {
  if (const std::optional<bool> known = is_less(test, 0)) {
    return *known ? negative : otherwise;
  }
  if (negative == otherwise) {
    return negative;
  }
  const Bounds a = bounds_of(negative);
  const Bounds b = bounds_of(otherwise);
  return to_dim(Atom{
      Kind::if_negative, {test, negative, otherwise}, {std::min(a.low, b.low), std::max(a.high, b.high)}});
}

Dim broadcast(const Dim& a, const Dim& b) {
  if (a == b || b == 1) {
    return a;
  }
  if (a == 1) {
    return b;
  }
  const bool a_stays = is_equal(a, 1) == false;
  const bool b_stays = is_equal(b, 1) == false;
  if (a_stays && b_stays && is_equal(a, b) == false) {
    fail("the sizes {} and {} do not broadcast", to_string(a), to_string(b));
  }
  if (a_stays && b_stays) {
    return b.is_constant() ? b : a;
  }
  if (a_stays || b_stays) {
    return a_stays ? a : b;
  }
  Dims operands = flattened(Kind::broadcast, a, b);
  remove_superseded(operands, is_capped);
  if (operands.size() == 1) {
    return operands[0];
  }
  return to_dim(
      Atom{Kind::broadcast, std::move(operands), {0, std::max(bounds_of(a).high, bounds_of(b).high)}});
}

Dim apply_atom(Kind kind, const Dims& operands) {
  const std::size_t count = operands.size();
  if (kind == Kind::floor_div && count == 2) {
    return floor_div(operands[0], operands[1]);
  }
  if (kind == Kind::if_negative && count == 3) {
    return if_negative(operands[0], operands[1], operands[2]);
  }
  require((kind == Kind::min || kind == Kind::max || kind == Kind::broadcast) && count >= 2,
          "a size is not a valid expression");
  Dim result = operands[0];
  for (std::size_t i = 1; i < count; ++i) {
    result = kind == Kind::broadcast ? broadcast(result, operands[i]) : extreme(kind, result, operands[i]);
  }
  return result;
}

std::optional<bool> is_less(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) {
    return a.value() < b.value();
  }
  const Bounds difference = bounds_of_difference(a, b);
  if (difference.high < 0 || difference.low >= 0) {
    return difference.high < 0;
  }
  return std::nullopt;
}

std::optional<bool> is_equal(const Dim& a, const Dim& b) {
  if (const bool same = a == b; same || (a.is_constant() && b.is_constant())) {
    return same;
  }
  const Bounds difference = bounds_of_difference(a, b);
  if (difference.low > 0 || difference.high < 0) {
    return false;
  }
  return difference.low == difference.high ? std::optional(true) : std::nullopt;
}

}  // namespace strop
