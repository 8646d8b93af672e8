// Quantize and Dequantize become float arithmetic around a Cast. Between two float layers the Casts then
// cancel, and the rounding joins the first layer's epilogue. Before an integer layer they stay, for fusion.

#include <algorithm>

#include "passes/query.h"
#include "passes/rules.h"
#include "passes/whole_numbers.h"

namespace strop::passes {
namespace {

/// Whether something reads the integers as they are, or may do.
bool is_read_as_integers(const Value* integers) {
  constexpr std::size_t kMostValues = 64;
  std::vector<const Value*> reached = {integers};
  for (std::size_t next = 0; next < reached.size() && next < kMostValues; ++next) {
    for (const Node* user :
         std::span(reached[next]->users).first(std::min(reached[next]->users.size(), kMostValues))) {
      if (is_view(user->op)) {
        reached.push_back(user->output());
      } else if (!holds_any<op::Cast, op::Dequantize>(user->op)) {
        return true;
      }
    }
  }
  return false;
}

/// Whether a short stretch of element-wise work, which nothing else needs, makes `x` from a node of a kind.
bool follows_closely(const Value* x, bool (*is_wanted)(const Node&)) {
  constexpr std::size_t kMostValues = 48;
  std::vector<const Value*> reached = {x};
  for (std::size_t next = 0; x->has_one_use() && next < reached.size() && next < kMostValues; ++next) {
    const Node* node = reached[next]->producer;
    if (node != nullptr && is_wanted(*node)) {
      return true;
    }
    if (node != nullptr && holds_any<op::Apply, op::Reshape>(node->op)) {
      std::ranges::copy_if(node->inputs, std::back_inserter(reached), &Value::producer);
    }
  }
  return false;
}

bool gives_sums(const Node& node) {
  return is_integer_product(node.op);
}

/// Whether the node works on bytes, or lies between two products that do, as in attention.
bool leads_to_byte_program(const Node& node) {
  return gives_sums(node) || node.as<op::Softmax>() != nullptr || casts_from_bytes(&node);
}

/// The few steps, last first, that scale and shift bytes into `x`. Empty unless they start with their Cast.
std::vector<const Node*> dequantization_in(const Value* x) {
  constexpr std::size_t kMostSteps = 3;
  std::vector<const Node*> steps;
  for (const Node* node = x->producer; node != nullptr && steps.size() < kMostSteps;
       node = node->inputs[0]->producer) {
    steps.push_back(node);
    if (casts_from_bytes(node)) {
      return steps;
    }
    if (!scales_or_shifts(node)) {
      break;
    }
  }
  return {};
}

/// Bytes cost less to read and dequantise again than floats do to write and share.
Patch dequantize_again(Node& node, Builder& builder) {
  const auto is_shared = [&](const Value* x) {
    return x->users.size() > static_cast<std::size_t>(std::ranges::count(node.inputs, x)) &&
           dequantization_in(x).size() > 1;
  };
  if (node.as<op::Apply>() == nullptr || std::ranges::none_of(node.inputs, is_shared)) {
    return {};
  }
  std::vector<Value*> inputs = node.inputs;
  for (Value*& input : inputs) {
    if (is_shared(input)) {
      const std::vector<const Node*> steps = dequantization_in(input);
      input = steps.back()->output();
      std::for_each(steps.rbegin() + 1, steps.rend(),
                    [&](const Node* step) { input = reapplied(builder, *step, input); });
    }
  }
  return builder.emit(node.op, inputs);
}

/// Where nothing can cancel or fuse, the one kernel of a Quantize is quicker than its arithmetic.
bool gains_from_spelling(const Node& quantize, bool on_bytes) {
  const Value* x = quantize.inputs[0];
  if (on_bytes &&
      (!dequantization_in(x).empty() ||
       follows_closely(x, quantize.output()->users.empty() ? gives_sums : leads_to_byte_program))) {
    return true;
  }
  return !quantize.output()->users.empty() && !(on_bytes && is_read_as_integers(quantize.output()));
}

Patch spell_out_quantize(Node& node, Builder& builder, bool on_bytes) {
  const std::optional<Interval> range =
      node.as<op::Quantize>() != nullptr ? range_of(node.output()->dtype) : std::nullopt;
  if (!range || node.inputs[0]->dtype != DType::f32 || node.inputs[1]->dtype != DType::f32 ||
      !gains_from_spelling(node, on_bytes)) {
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

/// Resizing, ranking and all but the usual pooling have their fast kernels in float32, which holds small
/// integers exactly.
Patch compute_in_floats(Node& node, Builder& builder) {
  const auto* pool = node.as<op::Pool>();
  const auto* resize = node.as<op::Resize>();
  const bool has_byte_kernel =
      pool != nullptr && node.output()->dtype == DType::u8 && pool->window.size() <= 2;
  const bool suits = (is_max_pooling(node.op) && !has_byte_kernel) ||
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

/// Whether `x` is scaled and shifted, and then meets the sums of an integer product. Only one of two products
/// can have that in its epilogue, and the other's result had better wait as bytes.
bool meets_other_sums(const Value* x) {
  constexpr int kMostSteps = 4;
  for (int step = 0; step < kMostSteps && x->has_one_use() && x->users[0]->inputs.size() == 2; ++step) {
    const Node* user = x->users[0];
    const Value* other = user->inputs[user->inputs[0] == x ? 1 : 0];
    if (user->as<op::Apply>() == nullptr || !other->constant) {
      return user->as<op::Apply>() != nullptr && follows_closely(other, gives_sums);
    }
    x = user->output();
  }
  return false;
}

/// Whole numbers within an integer type's range come back from it unchanged.
Patch drop_integer_round_trip(Node& node, Builder& builder, bool on_bytes) {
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
  if (on_bytes && (is_read_as_integers(integers) ||
                   (follows_closely(x, gives_sums) && meets_other_sums(node.output())))) {
    return {};
  }
  const std::optional<Interval> bounds = whole_number_bounds(x);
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
    const std::optional<Interval> bounds = whole_number_bounds(x);
    return bounds && bounds->low > -kLargestExact && bounds->high < kLargestExact;
  };
  if (!scalar_of(first.inputs[1]) || !is_small(first.output()) || !is_small(node.output())) {
    return {};
  }
  return builder.add(first.inputs[0], builder.add(first.inputs[1], node.inputs[1]));
}

}  // namespace

Rules unsharing_rules() {
  return {{"dequantize again", dequantize_again}};
}

Rules quantization_rules(const Graph& graph) {
  const auto knowing_graph = [on_bytes = multiplies_bytes(graph)](Patch (*rule)(Node&, Builder&, bool)) {
    return [=](Node& node, Builder& builder) { return rule(node, builder, on_bytes); };
  };
  return {
      {"spell out a quantize", knowing_graph(spell_out_quantize)},
      {"spell out a dequantize", spell_out_dequantize},
      {"compute on small integers in floats", compute_in_floats},
      {"drop a round trip through integers", knowing_graph(drop_integer_round_trip)},
      {"merge whole shifts", merge_whole_shifts},
  };
}

}  // namespace strop::passes
