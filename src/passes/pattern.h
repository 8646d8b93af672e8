#pragma once

// Patterns over float32 arithmetic, written as their formulas:
//
//   const Pattern x = anything();
//   if (const auto found = match(x * sigmoid(x), node)) { ... (*found)[x] ... }
//
// Commutative functions match in either order. A pattern that occurs twice matches the same value twice.

#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "graph/graph.h"

namespace strop::passes {

class Pattern {
 public:
  struct Term;

  explicit Pattern(Term term);

  /// A constant scalar that equals the number, to the digits that models spell it with.
  Pattern(double number);  // NOLINT(google-explicit-constructor): numbers occur in formulas

  const Term* term() const { return term_.get(); }

 private:
  std::shared_ptr<const Term> term_;
};

Pattern anything();
Pattern any_constant();
Pattern any_scalar();
Pattern call(Function function, std::vector<Pattern> operands);

/// All the reductions of one match have the same axes.
Pattern reduced(op::Reduction reduction, const Pattern& operand);

/// Either pattern; the first is preferred.
Pattern operator|(const Pattern& a, const Pattern& b);
Pattern operator+(const Pattern& a, const Pattern& b);
Pattern operator-(const Pattern& a, const Pattern& b);
Pattern operator*(const Pattern& a, const Pattern& b);
Pattern operator/(const Pattern& a, const Pattern& b);

/// a * b * c, however it is bracketed.
Pattern product_of(const Pattern& a, const Pattern& b, const Pattern& c);

struct Match {
  /// The value that a part of the pattern matched; null if it lies in an alternative not taken.
  Value* operator[](const Pattern& part) const;

  /// Whether only the match itself reads its inner values, so that replacing it saves their work.
  bool is_self_contained() const;

  /// The axes of its reductions.
  const Axes& axes() const;

  std::vector<std::pair<const Pattern::Term*, Value*>> bindings;
  std::vector<const Node*> nodes;  ///< the root first
};

std::optional<Match> match(const Pattern& pattern, const Node& root);

}  // namespace strop::passes
