#include "passes/whole_numbers.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/convert.h"

namespace strop::passes {
namespace {

class WholeNumbers {
 public:
  std::optional<Interval> bounds_of(const Value* x) {
    if (x->constant) {
      return bounds_of(*x->constant);
    }
    const Node* node = x->producer;
    if (node == nullptr || !node->epilogue.empty() || --visits_left_ < 0) {
      return std::nullopt;
    }
    if (node->as<op::Cast>() != nullptr) {
      return range_of(node->inputs[0]->dtype);
    }
    if (applies(node, Function::round)) {
      return Interval{std::numeric_limits<float>::lowest(), std::numeric_limits<float>::max()};
    }
    if (!is_view(node->op) && !holds_any<op::Apply, op::Concat, op::Pad, op::Conv, op::MatMul>(node->op)) {
      return std::nullopt;
    }
    std::vector<Interval> operands;
    for (const Value* input : node->inputs) {
      const std::optional<Interval> bounds = input->dtype == DType::f32 ? bounds_of(input) : std::nullopt;
      if (!bounds) {
        return std::nullopt;
      }
      operands.push_back(*bounds);
    }
    return combined(*node, operands);
  }

 private:
  static std::optional<Interval> bounds_of(const Tensor& constant) {
    const std::span<const float> numbers = constant.values<const float>();
    if (numbers.empty() ||
        !std::ranges::all_of(numbers, [](float number) { return number == std::round(number); })) {
      return std::nullopt;
    }
    const auto [low, high] = std::ranges::minmax(numbers);
    return Interval{low, high};
  }

  static std::optional<Interval> combined(const Node& node, const std::vector<Interval>& x) {
    if (applies(&node, Function::add)) {
      return Interval{x[0].low + x[1].low, x[0].high + x[1].high};
    }
    if (applies(&node, Function::subtract)) {
      return Interval{x[0].low - x[1].high, x[0].high - x[1].low};
    }
    if (node.as<op::Apply>() != nullptr) {
      return applies(&node, Function::clamp) ? interval_of(&node) : std::nullopt;
    }
    if (holds_any<op::Conv, op::MatMul>(node.op)) {
      if (!has_constant_weights(&node)) {
        return std::nullopt;
      }
      const auto terms = static_cast<double>(terms_in_sum(node).value());
      const double largest = terms * std::max(-x[0].low, x[0].high) * std::max(-x[1].low, x[1].high);
      return Interval{-largest, largest};
    }
    return Interval{std::ranges::min(x, {}, &Interval::low).low,
                    std::ranges::max(x, {}, &Interval::high).high};
  }

  static constexpr int kMostVisits = 128;

  int visits_left_ = kMostVisits;
};

}  // namespace

std::optional<Interval> range_of(DType dtype) {
  if (!is_integer(dtype) || size_of(dtype) > 2) {
    return std::nullopt;
  }
  const double count = std::ldexp(1, 8 * static_cast<int>(size_of(dtype)));
  return is_unsigned(dtype) ? Interval{0, count - 1} : Interval{-count / 2, count / 2 - 1};
}

std::optional<Interval> whole_number_bounds(const Value* x) {
  return WholeNumbers().bounds_of(x);
}

}  // namespace strop::passes
