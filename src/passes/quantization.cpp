// Quantize and Dequantize become float arithmetic around a Cast. Between two float layers the Casts then
// cancel, and the rounding joins the first layer's epilogue.

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/convert.h"
#include "passes/query.h"
#include "passes/rules.h"

namespace strop::passes {
namespace {

/// The values of an integer type, if float32 holds them all.
std::optional<Interval> range_of(DType dtype) {
  if (!is_integer(dtype) || size_of(dtype) > 2) {
    return std::nullopt;
  }
  const double count = std::ldexp(1, 8 * static_cast<int>(size_of(dtype)));
  return is_unsigned(dtype) ? Interval{0, count - 1} : Interval{-count / 2, count / 2 - 1};
}

Patch spell_out_quantize(Node& node, Builder& builder) {
  const std::optional<Interval> range =
      node.as<op::Quantize>() != nullptr ? range_of(node.output()->dtype) : std::nullopt;
  // Where the integers only leave the graph, nothing can cancel, and one kernel is quicker.
  if (!range || node.output()->users.empty() || node.inputs[0]->dtype != DType::f32 ||
      node.inputs[1]->dtype != DType::f32) {
    return {};
  }
  Value* steps = builder.apply(Function::round, builder.divide(node.inputs[0], node.inputs[1]));
  Value* zero_point = builder.cast(node.inputs[2], DType::f32);
  // Added last, the zero point cancels against the Dequantize that follows.
  const std::optional<double> zero = scalar_of(zero_point);
  Value* levels = zero
                      ? builder.add(builder.clamp(steps, range->low - *zero, range->high - *zero), zero_point)
                      : builder.clamp(builder.add(steps, zero_point), range->low, range->high);
  return builder.cast(levels, node.output()->dtype);
}

Patch spell_out_dequantize(Node& node, Builder& builder) {
  if (node.as<op::Dequantize>() == nullptr || node.output()->dtype != DType::f32 ||
      !range_of(node.inputs[0]->dtype) || !range_of(node.inputs[2]->dtype)) {
    return {};
  }
  Value* steps =
      builder.subtract(builder.cast(node.inputs[0], DType::f32), builder.cast(node.inputs[2], DType::f32));
  return builder.multiply(steps, node.inputs[1]);
}

/// Pooling, resizing and ranking have their fast kernels in float32, which holds small integers exactly.
Patch compute_in_floats(Node& node, Builder& builder) {
  const auto* pool = node.as<op::Pool>();
  const auto* resize = node.as<op::Resize>();
  const bool suits = (pool != nullptr && pool->pooling == op::Pooling::maximum) ||
                     (resize != nullptr && resize->coordinates != op::Coordinates::crop) ||
                     holds_any<op::ArgExtreme, op::TopK>(node.op);
  if (!suits || !range_of(node.inputs[0]->dtype)) {
    return {};
  }
  std::vector<Value*> results = builder.emit_all(node.op, {builder.cast(node.inputs[0], DType::f32)});
  if (resize != nullptr && resize->interpolation != op::Interpolation::nearest) {
    results[0] = builder.apply(Function::round, results[0]);
  }
  Patch patch;
  for (std::size_t i = 0; i < results.size(); ++i) {
    patch.replacements.push_back({node.outputs[i], builder.cast(results[i], node.outputs[i]->dtype)});
  }
  return patch;
}

/// Finds bounds for float32 values that are known to be whole numbers. It looks at a few nodes only.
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
      const double terms =
          estimated_size(node.inputs[1]) / static_cast<double>(node.output()->shape.back().value());
      const double largest = terms * std::max(-x[0].low, x[0].high) * std::max(-x[1].low, x[1].high);
      return Interval{-largest, largest};
    }
    return Interval{std::ranges::min(x, {}, &Interval::low).low,
                    std::ranges::max(x, {}, &Interval::high).high};
  }

  int visits_left_ = 128;
};

/// Whole numbers within an integer type's range come back from it unchanged.
Patch drop_integer_round_trip(Node& node, Builder& builder) {
  if (node.as<op::Cast>() == nullptr || node.output()->dtype != DType::f32) {
    return {};
  }
  std::vector<const Node*> views;
  const Value* integers = node.inputs[0];
  for (; integers->producer != nullptr && is_view(integers->producer->op);
       integers = views.back()->inputs[0]) {
    views.push_back(integers->producer);
  }
  const Node* cast = produced_by<op::Cast>(integers);
  const std::optional<Interval> range =
      integers->dtype == DType::i32 ? Interval{-0x1p31, 0x1p31 - 1} : range_of(integers->dtype);
  if (cast == nullptr || !range || cast->inputs[0]->dtype != DType::f32) {
    return {};
  }
  Value* x = cast->inputs[0];
  const std::optional<Interval> bounds = WholeNumbers().bounds_of(x);
  if (!bounds || !(bounds->low >= range->low && bounds->high <= range->high)) {
    return {};
  }
  for (auto view = views.rbegin(); view != views.rend(); ++view) {
    x = reapplied(builder, **view, x);
  }
  return x;
}

/// (x + a) + b is exactly x + (a + b) on small whole numbers, even where a rounding follows.
Patch merge_whole_shifts(Node& node, Builder& builder) {
  constexpr double kLargestExact = 0x1p24;
  if (!applies_constant(&node, Function::add) || !applies_constant(node.inputs[0]->producer, Function::add)) {
    return {};
  }
  const Node& first = *node.inputs[0]->producer;
  const auto is_small = [](const Value* x) {
    const std::optional<Interval> bounds = WholeNumbers().bounds_of(x);
    return bounds && bounds->low > -kLargestExact && bounds->high < kLargestExact;
  };
  if (!scalar_of(first.inputs[1]) || !is_small(first.output()) || !is_small(node.output())) {
    return {};
  }
  return builder.add(first.inputs[0], builder.add(first.inputs[1], node.inputs[1]));
}

}  // namespace

Rules quantization_rules() {
  return {
      {"spell out a quantize", spell_out_quantize},
      {"spell out a dequantize", spell_out_dequantize},
      {"compute on small integers in floats", compute_in_floats},
      {"drop a round trip through integers", drop_integer_round_trip},
      {"merge whole shifts", merge_whole_shifts},
  };
}

}  // namespace strop::passes
