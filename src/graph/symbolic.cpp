#include "graph/symbolic.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <utility>

#include "base/convert.h"
#include "base/error.h"
#include "base/odometer.h"
#include "graph/polynomial.h"

namespace strop {
namespace {

constexpr std::int64_t kLargestDenominator = 1 << 12;

/// Float32 holds every whole number up to this.
constexpr std::int64_t kLargestWholeFloat = 1 << 24;

bool is_tracked(const Type& type) {
  const DType dtype = type.dtype;
  const bool tracked_dtype = dtype == DType::i64 || dtype == DType::i32 || dtype == DType::boolean ||
                             dtype == DType::f32 || dtype == DType::f64;
  return tracked_dtype && is_constant(type.shape) &&
         element_count(to_shape(type.shape)) <= kMostTrackedElements;
}

bool is_exact(const Fraction& x) {
  return std::has_single_bit(static_cast<std::uint64_t>(x.denominator));
}

// Booleans are the Dims 0 and 1.
Dim less_than(const Dim& a, const Dim& b) {
  return if_negative(a - b, 1, 0);
}

Dim equal_to(const Dim& a, const Dim& b) {
  const std::optional<bool> known = is_equal(a, b);
  return known ? Dim(*known ? 1 : 0) : if_negative(a - b, 0, if_negative(b - a, 0, 1));
}

Dim divide_towards_zero(const Dim& a, const Dim& b) {
  if (b.is_constant() ? b.value() > 0 : is_less(b, 0) == false) {
    return if_negative(a, ceil_div(a, b), floor_div(a, b));
  }
  return if_negative(a * b, ceil_div(a, b), floor_div(a, b));
}

/// The functions that treat numerators over a common denominator as they treat integers.
std::optional<Dim> apply_linear(Function function, const Dims& x) {
  switch (function) {
    case Function::abs:
      return max(x[0], -x[0]);
    case Function::negate:
      return -x[0];
    case Function::add:
      return x[0] + x[1];
    case Function::subtract:
      return x[0] - x[1];
    case Function::minimum:
      return min(x[0], x[1]);
    case Function::maximum:
      return max(x[0], x[1]);
    case Function::clamp:
      return min(max(x[0], x[1]), x[2]);
    case Function::equal:
      return equal_to(x[0], x[1]);
    case Function::less:
      return less_than(x[0], x[1]);
    case Function::less_equal:
      return 1 - less_than(x[1], x[0]);
    case Function::select:
      return if_negative(-x[0], x[1], x[2]);
    default:
      return std::nullopt;
  }
}

std::optional<Dim> apply_to_integers(Function function, const Dims& x) {
  switch (function) {
    case Function::floor:
    case Function::ceil:
    case Function::round:
      return x[0];
    case Function::multiply:
      return x[0] * x[1];
    case Function::divide:
      return divide_towards_zero(x[0], x[1]);
    case Function::modulo:
      return x[0] - floor_div(x[0], x[1]) * x[1];
    case Function::remainder:
      return x[0] - divide_towards_zero(x[0], x[1]) * x[1];
    default:
      return apply_linear(function, x);
  }
}

std::optional<Dim> apply_to_booleans(Function function, const Dims& x) {
  switch (function) {
    case Function::bit_not:
      return 1 - x[0];
    case Function::bit_and:
      return min(x[0], x[1]);
    case Function::bit_or:
      return max(x[0], x[1]);
    case Function::bit_xor:
      return 1 - equal_to(x[0], x[1]);
    default:
      return gives_boolean(function) || function == Function::select ? apply_linear(function, x)
                                                                     : std::nullopt;
  }
}

std::optional<Fraction> fraction(const Dim& numerator, const Dim& denominator) {
  if (!denominator.is_constant() || denominator.value() <= 0 || denominator.value() > kLargestDenominator) {
    return std::nullopt;
  }
  if (const std::optional<Dim> whole = divide_exactly(numerator, denominator)) {
    return Fraction{*whole};
  }
  return Fraction{numerator, denominator.value()};
}

std::optional<Fraction> apply_to_floats(Function function, const Fractions& x) {
  if (function == Function::floor) {
    return Fraction{floor_div(x[0].numerator, x[0].denominator)};
  }
  if (function == Function::ceil) {
    return Fraction{ceil_div(x[0].numerator, x[0].denominator)};
  }
  if (!std::ranges::all_of(x, is_exact)) {
    return std::nullopt;
  }
  if (function == Function::multiply) {
    return fraction(x[0].numerator * x[1].numerator, x[0].denominator * x[1].denominator);
  }
  if (function == Function::divide) {
    return fraction(x[0].numerator * x[1].denominator, x[1].numerator * x[0].denominator);
  }
  const std::int64_t common = std::ranges::max(x, {}, &Fraction::denominator).denominator;
  Dims numerators;
  for (const Fraction& operand : x) {
    numerators.push_back(operand.numerator * (common / operand.denominator));
  }
  const std::optional<Dim> result = apply_linear(function, numerators);
  return result ? fraction(*result, gives_boolean(function) ? 1 : common) : std::nullopt;
}

std::optional<Fraction> apply_to_fractions(Function function, DType dtype, const Fractions& x) {
  if (is_float(dtype)) {
    return apply_to_floats(function, x);
  }
  Dims numerators;
  for (const Fraction& operand : x) {
    numerators.push_back(operand.numerator);
  }
  const auto apply = dtype == DType::boolean ? apply_to_booleans : apply_to_integers;
  const std::optional<Dim> result = apply(function, numerators);
  return result ? std::optional(Fraction{*result}) : std::nullopt;
}

/// One operator on tracked inputs.
struct SymbolicCall {
  std::span<Value* const> inputs;
  const std::vector<Fractions>& elements;
  const Type& output;

  std::optional<Fractions> apply(Function function) const {
    const Shape shape = to_shape(output.shape);
    std::vector<Strides> strides;
    for (const Value* input : inputs) {
      const Shape own = to_shape(input->shape);
      strides.push_back(broadcast_strides(own, dense_strides(own), shape));
    }
    Fractions results;
    for (Odometer at(shape); !at.done(); at.next()) {
      Fractions operands;
      for (std::size_t i = 0; i < inputs.size(); ++i) {
        operands.push_back(elements[i][at.offset(strides[i])]);
      }
      const std::optional<Fraction> result = apply_to_fractions(function, inputs.back()->dtype, operands);
      if (!result) {
        return std::nullopt;
      }
      results.push_back(*result);
    }
    return results;
  }

  std::optional<Fractions> cast() const {
    Fractions results = elements[0];
    if (is_float(output.dtype)) {
      const bool exact = std::ranges::all_of(results, [](const Fraction& x) {
        return is_exact(x) && is_less(x.numerator, kLargestWholeFloat) != false &&
               is_less(-kLargestWholeFloat, x.numerator) != false;
      });
      return exact ? std::optional(results) : std::nullopt;
    }
    for (Fraction& x : results) {
      x = {output.dtype == DType::boolean ? 1 - equal_to(x.numerator, 0)
                                          : divide_towards_zero(x.numerator, x.denominator)};
    }
    return results;
  }

  /// Only to a single element.
  std::optional<Fractions> reduce(op::Reduction reduction) const {
    if (product(output.shape) != 1 || elements[0].empty() || reduction == op::Reduction::mean) {
      return std::nullopt;
    }
    const bool boolean = output.dtype == DType::boolean;
    Function function = reduction == op::Reduction::sum ? Function::add : Function::multiply;
    if (reduction == op::Reduction::minimum) {
      function = boolean ? Function::bit_and : Function::minimum;
    } else if (reduction == op::Reduction::maximum) {
      function = boolean ? Function::bit_or : Function::maximum;
    }
    std::optional<Fraction> result = elements[0][0];
    for (std::size_t i = 1; result && i < elements[0].size(); ++i) {
      result = apply_to_fractions(function, output.dtype, {*result, elements[0][i]});
    }
    return result ? std::optional(Fractions{*result}) : std::nullopt;
  }

  /// Lets the evaluator move the elements' numbers, and so learns where each goes.
  std::optional<Fractions> move(const Op& op, bool indexed, Evaluator evaluator) const {
    if (evaluator == nullptr || !symbols_in(op).empty() || (indexed && !inputs[1]->constant)) {
      return std::nullopt;
    }
    Fractions pool;
    std::vector<Tensor> numbers;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (indexed && i == 1) {
        numbers.push_back(inputs[i]->constant.value());
        continue;
      }
      const auto own = numbers.emplace_back(DType::i64, to_shape(inputs[i]->shape)).values<std::int64_t>();
      std::iota(own.begin(), own.end(), std::ssize(pool));
      pool.insert(pool.end(), elements[i].begin(), elements[i].end());
    }
    Fractions results;
    for (const std::int64_t number : to_vector<std::int64_t>(evaluator(op, numbers)[0])) {
      results.push_back(pool[number]);
    }
    return results;
  }

  std::optional<Fractions> evaluate(const Op& op, Evaluator evaluator) const {
    if (const auto* function = std::get_if<op::Apply>(&op)) {
      return apply(function->function);
    }
    if (const auto* reduction = std::get_if<op::Reduce>(&op)) {
      return reduce(reduction->reduction);
    }
    if (holds_any<op::Cast>(op)) {
      return cast();
    }
    if (holds_any<op::Reshape, op::Transpose, op::Slice, op::Expand, op::Concat, op::Pad>(op)) {
      return move(op, false, evaluator);
    }
    const auto* by_element = std::get_if<op::ScatterElements>(&op);
    const auto* by_slice = std::get_if<op::ScatterND>(&op);
    if (holds_any<op::Gather, op::GatherElements, op::GatherND>(op) ||
        (by_element != nullptr && by_element->combine == op::Combine::replace) ||
        (by_slice != nullptr && by_slice->combine == op::Combine::replace)) {
      return move(op, true, evaluator);
    }
    return std::nullopt;
  }
};

bool would_wrap_int32(const Fraction& x) {
  return is_less(kLargestSize, x.numerator) == true || is_less(x.numerator, -kLargestSize - 1) == true;
}

Fractions whole_fractions(const Dims& numerators) {
  Fractions elements;
  for (const Dim& numerator : numerators) {
    elements.push_back({numerator});
  }
  return elements;
}

}  // namespace

std::optional<Fractions> fractions_of(const Value& value) {
  if (const auto* from_dims = value.producer != nullptr ? value.producer->as<op::FromDims>() : nullptr) {
    return whole_fractions(from_dims->elements);
  }
  if (!value.constant || !is_tracked(value.type())) {
    return std::nullopt;
  }
  if (!is_float(value.dtype)) {
    return whole_fractions(to_dims(to_vector<std::int64_t>(*value.constant)));
  }
  Fractions elements;
  for (const double number : to_vector<double>(*value.constant)) {
    const double scaled = number * kLargestDenominator;
    if (scaled != std::trunc(scaled) || std::abs(number) > kLargestWholeFloat) {
      return std::nullopt;
    }
    const auto numerator = static_cast<std::int64_t>(scaled);
    const std::int64_t factor = std::gcd(numerator, kLargestDenominator);
    elements.push_back({numerator / factor, kLargestDenominator / factor});
  }
  return elements;
}

std::optional<Fractions> evaluate_symbolically(const Op& op, std::span<Value* const> inputs,
                                               const std::vector<Fractions>& elements, const Type& output,
                                               Evaluator evaluator) {
  if (!is_tracked(output)) {
    return std::nullopt;
  }
  // What overflows, divides by zero or grows too large as an expression is left for a node to compute.
  try {
    std::optional<Fractions> results = SymbolicCall{inputs, elements, output}.evaluate(op, evaluator);
    const bool wraps =
        results && output.dtype == DType::i32 && std::ranges::any_of(*results, would_wrap_int32);
    return wraps ? std::nullopt : results;
  } catch (const Error&) {
    return std::nullopt;
  } catch (const NeedsShapes&) {
    return std::nullopt;
  }
}

}  // namespace strop
