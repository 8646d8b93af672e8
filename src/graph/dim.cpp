// Symbols, their substitution, Dims as text, and lists of Dims.

#include "graph/dim.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <utility>

#include "base/error.h"
#include "graph/polynomial.h"

namespace strop {
namespace {

Dim new_symbol(std::string name, Bounds bounds) {
  static std::atomic<SymbolId> last_id = 0;
  return to_dim(Atom{.bounds = bounds, .id = ++last_id, .name = std::move(name)});
}

void collect_symbols(const Dim& dim, std::vector<SymbolId>& symbols) {
  if (dim.is_constant()) {
    return;
  }
  for (const Term& term : dim.expression()->terms) {
    for (const auto& atom : term.factors) {
      if (atom->kind == Atom::Kind::symbol) {
        symbols.push_back(atom->id);
      }
      for (const Dim& operand : atom->operands) {
        collect_symbols(operand, symbols);
      }
    }
  }
}

Dim substitute_atom(const std::shared_ptr<const Atom>& atom, const Bindings& bindings) {
  if (atom->kind == Atom::Kind::symbol) {
    const auto bound = bindings.find(atom->id);
    if (bound == bindings.end()) {
      return to_dim(Term{1, {atom}});
    }
    require(bound->second >= atom->bounds.low && bound->second <= atom->bounds.high,
            "the size '{}' is {}, but must be from {} to {}", atom->name, bound->second, atom->bounds.low,
            atom->bounds.high);
    return bound->second;
  }
  if (atom->kind == Atom::Kind::if_negative) {
    // The side that is not chosen may overflow or divide by zero.
    if (const std::optional<bool> negative = is_less(atom->operands[0].substitute(bindings), 0)) {
      return atom->operands[*negative ? 1 : 2].substitute(bindings);
    }
  }
  return apply_atom(atom->kind, substitute(atom->operands, bindings));
}

std::string dim_text(const Dim& dim, bool with_ids);

std::string atom_text(const Atom& atom, bool with_ids) {
  constexpr std::array<std::string_view, 6> kNames = {"",    "floor_div",   "min",
                                                      "max", "if_negative", "broadcast"};
  if (atom.kind == Atom::Kind::symbol) {
    return with_ids ? fmt::format("{}#{}", atom.name, atom.id) : atom.name;
  }
  std::string operands;
  for (const Dim& operand : atom.operands) {
    operands += (operands.empty() ? "" : ", ") + dim_text(operand, with_ids);
  }
  return fmt::format("{}({})", kNames.at(static_cast<std::size_t>(atom.kind)), operands);
}

/// Appends `coefficient` times `factors`, with its sign as the operator.
void append_term(std::string& text, std::int64_t coefficient, const std::string& factors) {
  const std::string digits = std::to_string(coefficient).substr(coefficient < 0 ? 1 : 0);
  if (!text.empty()) {
    text += coefficient < 0 ? " - " : " + ";
  } else if (coefficient < 0) {
    text += "-";
  }
  text += digits == "1" && !factors.empty() ? factors.substr(1) : digits + factors;
}

std::string dim_text(const Dim& dim, bool with_ids) {
  if (dim.is_constant()) {
    return std::to_string(dim.value());
  }
  std::string text;
  for (const Term& term : dim.expression()->terms) {
    std::string factors;
    for (const auto& atom : term.factors) {
      factors += "*" + atom_text(*atom, with_ids);
    }
    append_term(text, term.coefficient, factors);
  }
  if (dim.expression()->constant != 0) {
    append_term(text, dim.expression()->constant, "");
  }
  return text;
}

}  // namespace

Dim Dim::size_symbol(std::string name) {
  return new_symbol(std::move(name), {0, kLargestSize});
}

Dim Dim::integer_symbol(std::string name) {
  return new_symbol(std::move(name), {});
}

std::int64_t Dim::value() const {
  if (!is_constant()) {
    throw NeedsShapes();
  }
  return value_;
}

std::optional<SymbolId> Dim::symbol() const {
  const Atom* atom = as_atom(*this, Atom::Kind::symbol);
  return atom != nullptr ? std::optional(atom->id) : std::nullopt;
}

std::vector<SymbolId> Dim::symbols() const {
  std::vector<SymbolId> symbols;
  collect_symbols(*this, symbols);
  std::ranges::sort(symbols);
  symbols.erase(std::unique(symbols.begin(), symbols.end()), symbols.end());
  return symbols;
}

Dim Dim::substitute(const Bindings& bindings) const {
  if (is_constant() || bindings.empty()) {
    return *this;
  }
  Dim sum = expression_->constant;
  for (const Term& term : expression_->terms) {
    Dim product = term.coefficient;
    for (const auto& atom : term.factors) {
      product = product * substitute_atom(atom, bindings);
    }
    sum = sum + product;
  }
  return sum;
}

std::string to_string(const Dim& dim) {
  return dim_text(dim, false);
}

std::string to_unique_string(const Dim& dim) {
  return dim_text(dim, true);
}

Dims to_dims(const Shape& shape) {
  return {shape.begin(), shape.end()};
}

bool is_constant(const Dims& dims) {
  return std::ranges::all_of(dims, &Dim::is_constant);
}

Shape to_shape(const Dims& dims) {
  Shape shape(dims.size());
  std::ranges::transform(dims, shape.begin(), &Dim::value);
  return shape;
}

Dim product(const Dims& dims) {
  Dim result = 1;
  for (const Dim& dim : dims) {
    result = result * dim;
  }
  return result;
}

Dims broadcast(const Dims& a, const Dims& b) {
  const Dims& shorter = a.size() < b.size() ? a : b;
  Dims result = a.size() < b.size() ? b : a;
  const std::size_t added = result.size() - shorter.size();
  try {
    for (std::size_t axis = 0; axis < shorter.size(); ++axis) {
      result[added + axis] = broadcast(result[added + axis], shorter[axis]);
    }
  } catch (const Error&) {
    fail("the shapes {} and {} do not broadcast", to_string(a), to_string(b));
  }
  return result;
}

std::string to_string(const Dims& dims) {
  std::string text;
  for (const Dim& dim : dims) {
    const Dim::Expression* sum = dim.expression();
    const bool compound = sum != nullptr && (sum->terms.size() > 1 || sum->constant != 0);
    text += &dim == dims.data() ? "" : " x ";
    text += compound ? "(" + to_string(dim) + ")" : to_string(dim);
  }
  return dims.empty() ? "scalar" : text;
}

Dims substitute(const Dims& dims, const Bindings& bindings) {
  Dims result;
  result.reserve(dims.size());
  for (const Dim& dim : dims) {
    result.push_back(dim.substitute(bindings));
  }
  return result;
}

void bind_symbols(const Dims& declared, const Shape& actual, Bindings& bindings) {
  if (declared.size() != actual.size()) {
    fail("the shape {} does not have the rank of {}", to_string(actual), to_string(declared));
  }
  for (std::size_t axis = 0; axis < actual.size(); ++axis) {
    if (const std::optional<SymbolId> symbol = declared[axis].symbol()) {
      bindings.try_emplace(*symbol, actual[axis]);
    }
  }
  for (std::size_t axis = 0; axis < actual.size(); ++axis) {
    const Dim expected = declared[axis].substitute(bindings);
    if (is_equal(expected, actual[axis]) == false) {
      fail("the shape {} does not fit {}: axis {} must be {}", to_string(actual), to_string(declared), axis,
           to_string(expected));
    }
  }
}

}  // namespace strop
