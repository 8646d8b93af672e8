#include <algorithm>
#include <cmath>

#include "passes/query.h"
#include "passes/rules.h"

namespace strop::passes {
namespace {

/// Regrouping a sum loses about 6e-8 of its largest term, and (x + 2^23) - 2^23 is a way to round.
constexpr float kLargestShift = 4096;

/// The steps that end at `last`, first to last. Earlier steps have been merged already, so few are needed.
std::vector<const Node*> affine_chain(const Node& last) {
  constexpr std::size_t kMostSteps = 4;
  std::vector<const Node*> chain = {&last};
  while (chain.size() < kMostSteps && chain.back()->inputs[0]->has_one_use() &&
         scales_or_shifts(chain.back()->inputs[0]->producer)) {
    chain.push_back(chain.back()->inputs[0]->producer);
  }
  std::ranges::reverse(chain);
  return chain;
}

/// Whether one of the constants spans all the others, so that merging them makes nothing larger.
bool constants_nest(const std::vector<const Node*>& chain) {
  Dims whole;
  for (const Node* step : chain) {
    whole = broadcast(whole, step->inputs[1]->shape);
  }
  return std::ranges::all_of(chain, [](const Node* step) { return is_cheap_to_copy(step->inputs[1]); }) &&
         std::ranges::any_of(
             chain, [&](const Node* step) { return product(step->inputs[1]->shape) == product(whole); });
}

/// Whether the chain has a shorter form, or is a bias and then a scale that the weights could take.
bool is_worth_merging(const std::vector<const Node*>& chain) {
  if (chain.size() != 2) {
    return chain.size() > 2;
  }
  if (chain[0]->as<op::Apply>()->function == chain[1]->as<op::Apply>()->function) {
    return true;
  }
  const Value* x = chain[0]->inputs[0];
  return applies(chain[1], Function::multiply) && x->has_one_use() && has_constant_weights(x->producer) &&
         is_per_channel(chain[1]->inputs[1], x);
}

bool all_within(const Value* constant, float limit) {
  const auto is_within = [&](float element) {
    return std::abs(element) <= limit && std::fpclassify(element) != FP_SUBNORMAL;
  };
  return constant == nullptr ||
         (constant->constant && std::ranges::all_of(constant->constant->values<const float>(), is_within));
}

Patch merge_affine_chain(Node& node, Builder& builder) {
  constexpr float kLargestScale = 1e18F;
  if (!scales_or_shifts(&node)) {
    return {};
  }
  const std::vector<const Node*> chain = affine_chain(node);
  if (!is_worth_merging(chain) || !constants_nest(chain)) {
    return {};
  }
  // A product's last bits depend on its kernel anyway.
  if (!has_constant_weights(chain.front()->inputs[0]->producer) && feeds_discontinuity(node.output())) {
    return Patch::declined("the result is rounded or compared");
  }
  Value* scale = nullptr;
  Value* shift = nullptr;
  for (const Node* step : chain) {
    Value* constant = step->inputs[1];
    if (applies(step, Function::add)) {
      shift = shift != nullptr ? builder.add(shift, constant) : constant;
    } else {
      scale = scale != nullptr ? builder.multiply(scale, constant) : constant;
      shift = shift != nullptr ? builder.multiply(shift, constant) : nullptr;
    }
    if (!all_within(scale, kLargestScale) || !all_within(shift, kLargestShift)) {
      return Patch::declined("the constants are too large to regroup");
    }
  }
  Value* result = chain.front()->inputs[0];
  result = scale != nullptr ? builder.multiply(result, scale) : result;
  return shift != nullptr ? builder.add(result, shift) : result;
}

/// (product + y) + bias becomes (product + bias) + y, the order that kernels keep in registers.
Patch add_bias_first(Node& node, Builder& builder) {
  if (!applies_constant(&node, Function::add) || !node.inputs[0]->has_one_use()) {
    return {};
  }
  const Node* sum = node.inputs[0]->producer;
  if (!applies(sum, Function::add) || sum->inputs[1]->constant ||
      !all_within(node.inputs[1], kLargestShift)) {
    return {};
  }
  for (const int side : {0, 1}) {
    Value* x = sum->inputs[side];
    if (x->has_one_use() && has_constant_weights(x->producer) && is_per_channel(node.inputs[1], x)) {
      return builder.add(builder.add(x, node.inputs[1]), sum->inputs[1 - side]);
    }
  }
  return {};
}

/// Whether element-wise work on `x` could join the epilogue of the layer that gives it.
bool ends_epilogue(const Value* x) {
  constexpr int kMostSteps = 8;
  for (int step = 0; step < kMostSteps && exclusively_produced_by<op::Apply>(x) != nullptr; ++step) {
    x = x->producer->inputs[0];
  }
  return x->has_one_use() && takes_epilogue(x->producer);
}

/// Work on each channel of a Concat is done on its parts instead, where all of them can fuse it.
Patch apply_before_concat(Node& node, Builder& builder) {
  const Node* concat =
      works_per_channel(&node) ? exclusively_produced_by<op::Concat>(node.inputs[0]) : nullptr;
  if (concat == nullptr || !std::ranges::all_of(concat->inputs, ends_epilogue) ||
      node.output()->dtype != DType::f32 || !are_constants(std::span(node.inputs).subspan(1))) {
    return {};
  }
  const int axis = concat->as<op::Concat>()->axis;
  std::vector<Value*> parts;
  Dim start = 0;
  for (Value* part : concat->inputs) {
    std::vector<Value*> operands = {part};
    for (Value* operand : std::span(node.inputs).subspan(1)) {
      const bool is_split = axis == part->rank() - 1 && !scalar_of(operand);
      operands.push_back(is_split ? builder.slice(operand, -1, start, part->shape[axis]) : operand);
    }
    parts.push_back(builder.emit(node.op, operands));
    start = start + part->shape[axis];
  }
  return builder.concat(parts, axis);
}

}  // namespace

Rules affine_rules() {
  return {
      {"merge scales and shifts", merge_affine_chain},
      {"add a bias first", add_bias_first},
      {"apply before a concat", apply_before_concat},
  };
}

}  // namespace strop::passes
