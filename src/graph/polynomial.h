#pragma once

// The canonical form of a Dim: a polynomial with integer coefficients, whose variables are atoms.

#include <compare>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "graph/dim.h"

namespace strop {

/// All that an expression can be lies from `low` to `high`, both included.
struct Bounds {
  std::int64_t low = std::numeric_limits<std::int64_t>::min();
  std::int64_t high = std::numeric_limits<std::int64_t>::max();
};

/// A symbol, or a function of Dims that is not a polynomial.
struct Atom {
  /// Engine files store these numbers.
  enum class Kind : std::uint8_t { symbol, floor_div, min, max, if_negative, broadcast };

  Kind kind = Kind::symbol;
  Dims operands;  ///< sorted for min, max and broadcast, which take two or more
  Bounds bounds;
  SymbolId id = 0;
  std::string name;
};

/// A coefficient times sorted atoms, which may repeat.
struct Term {
  std::int64_t coefficient = 1;
  std::vector<std::shared_ptr<const Atom>> factors;
};

/// A sum. `Dim::of` sorts the terms, highest degree first, merges them and fills in the other members.
struct Dim::Expression {
  std::vector<Term> terms;
  std::int64_t constant = 0;
  Bounds bounds;
  std::size_t weight = 0;  ///< the size of the expression written out, which bounds every walk over it
};

/// The terms and the constant of any Dim.
Dim::Expression expression_of(const Dim& dim);

Dim to_dim(Term term);
Dim to_dim(Atom atom);

/// The atom that `dim` is, where it is one alone and of this kind.
const Atom* as_atom(const Dim& dim, Atom::Kind kind);

/// The function of this kind, simplified, of as many operands as it takes.
Dim apply_atom(Atom::Kind kind, const Dims& operands);

/// An arbitrary but fixed order.
std::strong_ordering compare(const Dim& a, const Dim& b);

/// `dividend / divisor`, where that is a polynomial.
std::optional<Dim> divide_exactly(Dim dividend, const Dim& divisor);

/// By interval arithmetic alone.
Bounds bounds_of(const Dim& dim);

/// Bounds on `a - b`, which also use how atoms relate to their operands.
Bounds bounds_of_difference(const Dim& a, const Dim& b);

/// As `to_string`, with each symbol's id after its name.
std::string to_unique_string(const Dim& dim);

}  // namespace strop
