#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/shape.h"

namespace strop {

/// Identifies a symbol within a process.
using SymbolId = std::int64_t;

/// The values of symbols.
using Bindings = std::map<SymbolId, std::int64_t>;

/// The most that a size symbol may be bound to. Exporters write this number to mean "to the end".
inline constexpr std::int64_t kLargestSize = 0x7FFFFFFF;

/// An integer that may depend on sizes not yet known. Kept in a canonical form, so that expressions which
/// are equal as polynomials compare equal; `a != b` says only that they are not known to be equal.
/// Arithmetic fails on overflow, and throws NeedsShapes where an expression grows too large.
class Dim {
 public:
  struct Expression;

  Dim(std::int64_t value = 0) : value_(value) {}  // NOLINT(google-explicit-constructor): a number is a Dim

  /// A new unknown size, from zero to kLargestSize. The name is for messages; it does not identify the
  /// symbol.
  static Dim size_symbol(std::string name);

  /// A new unknown integer of either sign.
  static Dim integer_symbol(std::string name);

  bool is_constant() const { return expression_ == nullptr; }

  /// The number that this is. Throws NeedsShapes where it is not a constant.
  std::int64_t value() const;

  /// The symbol that this is, where it is one alone.
  std::optional<SymbolId> symbol() const;

  /// Every symbol that this depends on, each once.
  std::vector<SymbolId> symbols() const;

  /// This with the bound symbols replaced by their values, and simplified.
  Dim substitute(const Bindings& bindings) const;

  /// The canonical form, which graph/polynomial.h defines; null for a constant.
  const Expression* expression() const { return expression_.get(); }
  static Dim of(Expression expression);

  friend bool operator==(const Dim& a, const Dim& b);

 private:
  std::int64_t value_;
  std::shared_ptr<const Expression> expression_;
};

Dim operator+(const Dim& a, const Dim& b);
Dim operator-(const Dim& a, const Dim& b);
Dim operator-(const Dim& a);
Dim operator*(const Dim& a, const Dim& b);
Dim floor_div(const Dim& dividend, const Dim& divisor);
Dim ceil_div(const Dim& dividend, const Dim& divisor);
Dim min(const Dim& a, const Dim& b);
Dim max(const Dim& a, const Dim& b);

/// `test < 0 ? negative : otherwise`.
Dim if_negative(const Dim& test, const Dim& negative, const Dim& otherwise);

/// The size that two sizes broadcast to. Fails where they are known not to fit.
Dim broadcast(const Dim& a, const Dim& b);

/// Whether `a < b`, where that is the same for all values of the symbols.
std::optional<bool> is_less(const Dim& a, const Dim& b);

/// Whether `a == b`, where that is the same for all values of the symbols.
std::optional<bool> is_equal(const Dim& a, const Dim& b);

std::string to_string(const Dim& dim);

using Dims = std::vector<Dim>;

Dims to_dims(const Shape& shape);
bool is_constant(const Dims& dims);

/// The numbers that `dims` are. Throws NeedsShapes where one is not a constant.
Shape to_shape(const Dims& dims);

Dim product(const Dims& dims);

/// NumPy's broadcasting.
Dims broadcast(const Dims& a, const Dims& b);

/// Such as "batch x 3 x 224 x 224".
std::string to_string(const Dims& dims);

Dims substitute(const Dims& dims, const Bindings& bindings);

/// Makes `declared` equal `actual` by binding each size that is an unbound symbol alone. Fails where the
/// ranks differ, or a size that is known by then does.
void bind_symbols(const Dims& declared, const Shape& actual, Bindings& bindings);

/// Not a fault: the model cannot be lowered for all shapes at once. Whoever catches this lowers it again
/// for each set of input shapes that arrives.
struct NeedsShapes : std::exception {};

}  // namespace strop
