// Sums and products of Dims, their order, and their bounds.

#include "graph/polynomial.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/arithmetic.h"
#include "base/error.h"

namespace strop {
namespace {

using Factor = std::shared_ptr<const Atom>;
using Wide = __int128_t;

constexpr std::size_t kMostWeight = 1024;

std::int64_t checked_add(std::int64_t a, std::int64_t b) {
  std::int64_t sum = 0;
  require(!__builtin_add_overflow(a, b, &sum), "a size overflows: {} + {}", a, b);
  return sum;
}

std::int64_t checked_multiply(std::int64_t a, std::int64_t b) {
  std::int64_t product = 0;
  require(!__builtin_mul_overflow(a, b, &product), "a size overflows: {} * {}", a, b);
  return product;
}

// Order --------------------------------------------------------------------------------------------------

template <class T, class Compare>
std::strong_ordering compare_lists(const std::vector<T>& a, const std::vector<T>& b, Compare compare_items) {
  std::strong_ordering order = b.size() <=> a.size();
  for (std::size_t i = 0; std::is_eq(order) && i < a.size(); ++i) {
    order = compare_items(a[i], b[i]);
  }
  return order;
}

std::strong_ordering compare_atoms(const Factor& a, const Factor& b) {
  if (a == b || a->kind != b->kind) {
    return a->kind <=> b->kind;
  }
  return a->id != b->id ? a->id <=> b->id : compare_lists(a->operands, b->operands, compare);
}

bool atom_precedes(const Factor& a, const Factor& b) {
  return std::is_lt(compare_atoms(a, b));
}

/// By degree and then by atoms: an order that multiplication keeps, as long division needs.
std::strong_ordering compare_factors(const Term& a, const Term& b) {
  return compare_lists(a.factors, b.factors, compare_atoms);
}

std::strong_ordering compare_terms(const Term& a, const Term& b) {
  const std::strong_ordering order = compare_factors(a, b);
  return std::is_eq(order) ? a.coefficient <=> b.coefficient : order;
}

// Bounds -------------------------------------------------------------------------------------------------

/// Cutting bounds off is sound, because evaluating anything that lies beyond them fails.
Bounds saturated(Wide low, Wide high) {
  constexpr Bounds kAll;
  return {static_cast<std::int64_t>(std::clamp<Wide>(low, kAll.low, kAll.high)),
          static_cast<std::int64_t>(std::clamp<Wide>(high, kAll.low, kAll.high))};
}

Bounds bounds_of_term(const Term& term) {
  Bounds bounds = {term.coefficient, term.coefficient};
  for (const Factor& factor : term.factors) {
    const Wide low = factor->bounds.low;
    const Wide high = factor->bounds.high;
    const auto corners =
        std::minmax({bounds.low * low, bounds.low * high, bounds.high * low, bounds.high * high});
    bounds = saturated(corners.first, corners.second);
  }
  return bounds;
}

Bounds intersection(Bounds a, Bounds b) {
  return {std::max(a.low, b.low), std::min(a.high, b.high)};
}

Bounds refined_bounds(const Dim& dim, int depth);

/// Bounds on `rest + scale * atom` for a minimum or maximum: the same extreme of the sums with each operand.
Bounds bounds_with_extreme(const Dim& rest, std::int64_t scale, const Atom& atom, int depth) {
  const bool largest = (atom.kind == Atom::Kind::max) == (scale > 0);
  Bounds bounds = refined_bounds(rest + scale * atom.operands[0], depth);
  for (std::size_t i = 1; i < atom.operands.size(); ++i) {
    const Bounds other = refined_bounds(rest + scale * atom.operands[i], depth);
    bounds = largest ? Bounds{std::max(bounds.low, other.low), std::max(bounds.high, other.high)}
                     : Bounds{std::min(bounds.low, other.low), std::min(bounds.high, other.high)};
  }
  return bounds;
}

/// Bounds on `rest + scale * floor(x / d)`, from d * floor(x / d) = x - r with r in [0, d).
Bounds bounds_with_quotient(const Dim& rest, std::int64_t scale, const Atom& atom, int depth) {
  constexpr Bounds kAll;
  const std::int64_t divisor = atom.operands[1].value();
  const Bounds scaled = refined_bounds(rest * divisor + scale * atom.operands[0], depth);
  const Wide slack = Wide{scale} * (divisor - 1);
  const Bounds total =
      saturated(scaled.low - std::max<Wide>(slack, 0), scaled.high - std::min<Wide>(slack, 0));
  // A bound that was cut off says nothing once it is divided.
  return {total.low == kAll.low ? kAll.low : ceil_div(total.low, divisor),
          total.high == kAll.high ? kAll.high : floor_div(total.high, divisor)};
}

/// Opens up to `depth` atoms in turn, so that what is inside them can cancel against the other terms.
Bounds refined_bounds(const Dim& dim, int depth) {
  const Bounds plain = bounds_of(dim);
  if (dim.is_constant() || depth == 0) {
    return plain;
  }
  for (const Term& term : dim.expression()->terms) {
    const Atom& atom = *term.factors[0];
    const bool extreme = atom.kind == Atom::Kind::min || atom.kind == Atom::Kind::max;
    const bool quotient =
        atom.kind == Atom::Kind::floor_div && atom.operands[1].is_constant() && atom.operands[1].value() > 0;
    if (term.factors.size() == 1 && atom.operands.size() <= 3 && (extreme || quotient)) {
      const auto open = extreme ? bounds_with_extreme : bounds_with_quotient;
      return intersection(plain, open(dim - to_dim(term), term.coefficient, atom, depth - 1));
    }
  }
  return plain;
}

/// The terms, with the constant as one that has no factors.
std::vector<Term> all_terms(const Dim& dim) {
  Dim::Expression expression = expression_of(dim);
  if (expression.constant != 0) {
    expression.terms.push_back({expression.constant, {}});
  }
  return std::move(expression.terms);
}

}  // namespace

Dim Dim::of(Expression expression) {
  std::ranges::sort(expression.terms,
                    [](const Term& a, const Term& b) { return std::is_lt(compare_factors(a, b)); });
  Expression sum = {.constant = expression.constant, .weight = 1};
  for (Term& term : expression.terms) {
    if (term.factors.empty()) {
      sum.constant = checked_add(sum.constant, term.coefficient);
    } else if (!sum.terms.empty() && std::is_eq(compare_factors(sum.terms.back(), term))) {
      sum.terms.back().coefficient = checked_add(sum.terms.back().coefficient, term.coefficient);
    } else {
      sum.terms.push_back(std::move(term));
    }
  }
  std::erase_if(sum.terms, [](const Term& term) { return term.coefficient == 0; });
  if (sum.terms.empty()) {
    return sum.constant;
  }

  Wide low = sum.constant;
  Wide high = sum.constant;
  for (const Term& term : sum.terms) {
    const Bounds bounds = bounds_of_term(term);
    low += bounds.low;
    high += bounds.high;
    for (const Factor& factor : term.factors) {
      sum.weight += 1;
      for (const Dim& operand : factor->operands) {
        sum.weight += operand.is_constant() ? 1 : operand.expression()->weight;
      }
    }
  }
  if (sum.weight > kMostWeight) {
    throw NeedsShapes();
  }
  sum.bounds = saturated(low, high);
  Dim dim;
  dim.expression_ = std::make_shared<const Expression>(std::move(sum));
  return dim;
}

Dim::Expression expression_of(const Dim& dim) {
  return dim.is_constant() ? Dim::Expression{.constant = dim.value()} : *dim.expression();
}

Dim to_dim(Term term) {
  return Dim::of({.terms = {std::move(term)}});
}

Dim to_dim(Atom atom) {
  return to_dim(Term{1, {std::make_shared<const Atom>(std::move(atom))}});
}

const Atom* as_atom(const Dim& dim, Atom::Kind kind) {
  const Dim::Expression* sum = dim.expression();
  if (sum == nullptr || sum->constant != 0 || sum->terms.size() != 1) {
    return nullptr;
  }
  const Term& term = sum->terms[0];
  const bool alone = term.coefficient == 1 && term.factors.size() == 1;
  return alone && term.factors[0]->kind == kind ? term.factors[0].get() : nullptr;
}

std::strong_ordering compare(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) {
    return a.value() <=> b.value();
  }
  if (a.is_constant() || b.is_constant() || a.expression() == b.expression()) {
    return a.is_constant() <=> b.is_constant();
  }
  const std::strong_ordering order =
      compare_lists(a.expression()->terms, b.expression()->terms, compare_terms);
  return std::is_eq(order) ? a.expression()->constant <=> b.expression()->constant : order;
}

bool operator==(const Dim& a, const Dim& b) {
  return std::is_eq(compare(a, b));
}

Dim operator+(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) {
    return checked_add(a.value(), b.value());
  }
  std::vector<Term> terms = all_terms(a);
  std::ranges::move(all_terms(b), std::back_inserter(terms));
  return Dim::of({.terms = std::move(terms)});
}

Dim operator-(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) {
    std::int64_t difference = 0;
    require(!__builtin_sub_overflow(a.value(), b.value(), &difference), "a size overflows: {} - {}",
            a.value(), b.value());
    return difference;
  }
  return a + -b;
}

Dim operator-(const Dim& a) {
  return a * -1;
}

Dim operator*(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) {
    return checked_multiply(a.value(), b.value());
  }
  if (a == 1 || b == 1) {
    return a == 1 ? b : a;
  }
  const std::vector<Term> left_terms = all_terms(a);
  const std::vector<Term> right_terms = all_terms(b);
  if (left_terms.size() * right_terms.size() > kMostWeight) {
    throw NeedsShapes();
  }
  std::vector<Term> terms;
  for (const Term& left : left_terms) {
    for (const Term& right : right_terms) {
      terms.push_back({checked_multiply(left.coefficient, right.coefficient), {}});
      std::ranges::merge(left.factors, right.factors, std::back_inserter(terms.back().factors),
                         atom_precedes);
    }
  }
  return Dim::of({.terms = std::move(terms)});
}

std::optional<Dim> divide_exactly(Dim dividend, const Dim& divisor) {
  const Term lead = all_terms(divisor).at(0);
  Dim quotient;
  while (dividend != 0) {
    const Term top = all_terms(dividend)[0];
    const Dim ratio = floor_div(Dim(top.coefficient), Dim(lead.coefficient));
    if (ratio * lead.coefficient != top.coefficient ||
        !std::ranges::includes(top.factors, lead.factors, atom_precedes)) {
      return std::nullopt;
    }
    Term term = {ratio.value(), {}};
    std::ranges::set_difference(top.factors, lead.factors, std::back_inserter(term.factors), atom_precedes);
    const Dim part = to_dim(std::move(term));
    quotient = quotient + part;
    dividend = dividend - part * divisor;
  }
  return quotient;
}

Bounds bounds_of(const Dim& dim) {
  return dim.is_constant() ? Bounds{dim.value(), dim.value()} : dim.expression()->bounds;
}

Bounds bounds_of_difference(const Dim& a, const Dim& b) {
  constexpr int kMostOpenedAtoms = 3;

  const Bounds left = bounds_of(a);
  const Bounds right = bounds_of(b);
  const Bounds plain = saturated(Wide{left.low} - right.high, Wide{left.high} - right.low);
  if (plain.low > 0 || plain.high < 0 || plain.low == plain.high) {
    return plain;
  }
  // The difference may overflow or grow too large where neither side does. Then less is known.
  try {
    return intersection(plain, refined_bounds(a - b, kMostOpenedAtoms));
  } catch (const Error&) {
    return plain;
  } catch (const NeedsShapes&) {
    return plain;
  }
}

}  // namespace strop
