#include "passes/pattern.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "passes/query.h"

namespace strop::passes {

struct Pattern::Term {
  enum class Kind : std::uint8_t { anything, constant, scalar, number, call, reduction, either };

  Kind kind = Kind::anything;
  double number = 0;
  Function function = Function::add;
  op::Reduction reduction = op::Reduction::sum;
  std::vector<Pattern> operands = {};
};

namespace {

using Term = Pattern::Term;

/// A term that has yet to match a value, and the goals after it. Each lives on the stack of the search.
struct Goal {
  const Term* term = nullptr;
  Value* value = nullptr;
  const Goal* next = nullptr;
};

Value* value_bound_to(const Match& match, const Term* term) {
  const auto binding =
      std::ranges::find_if(match.bindings, [&](const auto& entry) { return entry.first == term; });
  return binding != match.bindings.end() ? binding->second : nullptr;
}

const op::Reduce* first_reduction(const Match& match) {
  const auto node =
      std::ranges::find_if(match.nodes, [](const Node* n) { return n->as<op::Reduce>() != nullptr; });
  return node != match.nodes.end() ? (*node)->as<op::Reduce>() : nullptr;
}

/// A depth-first search, whose depth the pattern bounds. A step that fails leaves the match as it was.
class Matcher {
 public:
  bool solve(const Goal* goal) {
    if (goal == nullptr) {
      return true;
    }
    if (goal->term->kind == Term::Kind::number) {
      return is_near(goal->value, goal->term->number) && solve(goal->next);
    }
    if (const Value* bound = value_bound_to(match_, goal->term)) {
      return bound == goal->value && solve(goal->next);
    }
    match_.bindings.emplace_back(goal->term, goal->value);
    if (solve_unbound(*goal)) {
      return true;
    }
    match_.bindings.pop_back();
    return false;
  }

  Match take_match() { return std::move(match_); }

 private:
  static bool is_near(const Value* value, double number) {
    constexpr double kTolerance = 2e-5;
    const std::optional<double> scalar = scalar_of(value);
    return scalar && std::abs(*scalar - number) <= kTolerance * std::abs(number);
  }

  bool solve_unbound(const Goal& goal) {
    const Term& term = *goal.term;
    const Node* node = goal.value->producer;
    switch (term.kind) {
      case Term::Kind::constant:
        return goal.value->constant && solve(goal.next);
      case Term::Kind::scalar:
        return scalar_of(goal.value) && solve(goal.next);
      case Term::Kind::call:
        return applies(node, term.function) &&
               (solve_operands(goal, false) || (is_commutative(term.function) && solve_operands(goal, true)));
      case Term::Kind::reduction:
        return node != nullptr && fits(node->as<op::Reduce>(), term.reduction) && solve_operands(goal, false);
      case Term::Kind::either:
        return std::ranges::any_of(term.operands, [&](const Pattern& alternative) {
          const Goal attempt{alternative.term(), goal.value, goal.next};
          return solve(&attempt);
        });
      default:
        return solve(goal.next);
    }
  }

  bool fits(const op::Reduce* reduce, op::Reduction reduction) const {
    const op::Reduce* first = first_reduction(match_);
    return reduce != nullptr && reduce->reduction == reduction &&
           (first == nullptr || first->axes == reduce->axes);
  }

  bool solve_operands(const Goal& goal, bool swapped) {
    const Node* node = goal.value->producer;
    const std::vector<Pattern>& operands = goal.term->operands;
    std::array<Goal, 3> goals;
    const Goal* next = goal.next;
    for (std::size_t i = operands.size(); i-- > 0;) {
      goals[i] = {operands[i].term(), node->inputs[swapped ? 1 - i : i], next};
      next = &goals[i];
    }
    match_.nodes.push_back(node);
    if (solve(next)) {
      return true;
    }
    match_.nodes.pop_back();
    return false;
  }

  Match match_;
};

}  // namespace

Pattern::Pattern(Term term) : term_(std::make_shared<const Term>(std::move(term))) {}

Pattern::Pattern(double number) : Pattern(Term{.kind = Term::Kind::number, .number = number}) {}

Pattern anything() {
  return Pattern(Term{.kind = Term::Kind::anything});
}

Pattern any_constant() {
  return Pattern(Term{.kind = Term::Kind::constant});
}

Pattern any_scalar() {
  return Pattern(Term{.kind = Term::Kind::scalar});
}

Pattern call(Function function, std::vector<Pattern> operands) {
  return Pattern(Term{.kind = Term::Kind::call, .function = function, .operands = std::move(operands)});
}

Pattern reduced(op::Reduction reduction, const Pattern& operand) {
  return Pattern(Term{.kind = Term::Kind::reduction, .reduction = reduction, .operands = {operand}});
}

Pattern operator|(const Pattern& a, const Pattern& b) {
  return Pattern(Term{.kind = Term::Kind::either, .operands = {a, b}});
}

Pattern operator+(const Pattern& a, const Pattern& b) {
  return call(Function::add, {a, b});
}

Pattern operator-(const Pattern& a, const Pattern& b) {
  return call(Function::subtract, {a, b});
}

Pattern operator*(const Pattern& a, const Pattern& b) {
  return call(Function::multiply, {a, b});
}

Pattern operator/(const Pattern& a, const Pattern& b) {
  return call(Function::divide, {a, b});
}

Pattern product_of(const Pattern& a, const Pattern& b, const Pattern& c) {
  return (a * b * c) | (a * c * b) | (b * c * a);
}

Value* Match::operator[](const Pattern& part) const {
  return value_bound_to(*this, part.term());
}

bool Match::is_self_contained() const {
  const auto is_inside = [this](const Node* user) { return std::ranges::find(nodes, user) != nodes.end(); };
  return std::all_of(nodes.begin() + 1, nodes.end(), [&](const Node* node) {
    return node->output()->exports == 0 && std::ranges::all_of(node->output()->users, is_inside);
  });
}

const Axes& Match::axes() const {
  return first_reduction(*this)->axes;
}

std::optional<Match> match(const Pattern& pattern, const Node& root) {
  if (root.as<op::Apply>() == nullptr || root.output()->dtype != DType::f32) {
    return std::nullopt;
  }
  Matcher matcher;
  const Goal goal{pattern.term(), root.output(), nullptr};
  return matcher.solve(&goal) ? std::optional(matcher.take_match()) : std::nullopt;
}

}  // namespace strop::passes
