#include <algorithm>
#include <cmath>

#include "passes/axes.h"
#include "passes/pattern.h"
#include "passes/query.h"
#include "passes/rules.h"

namespace strop::passes {
namespace {

/// A fill this low swallows any score that is added to it, so selecting it and adding it are the same.
constexpr double kSwallowingFill = -1e30;

/// A fill this low leaves a score no weight beside one that is not masked.
constexpr double kMaskingFill = -1e4;

/// An added tensor, or a condition that chooses between the scores and a fill.
struct Mask {
  Value* added = nullptr;
  Value* condition = nullptr;
  bool keeps_where_true = false;
  double fill = 0;
};

/// The scores as `product * scale`, and then the masks.
struct Scores {
  const Node* product = nullptr;
  double scale = 1;
  std::vector<Mask> masks;
};

/// Looks past scalar factors that nothing else needs, and gathers them into `scale`.
Value* behind_scales(Value* x, double& scale) {
  while (x->has_one_use() && applies_constant(x->producer, Function::multiply) &&
         x->producer->inputs[1]->rank() == 0) {
    scale *= *scalar_of(x->producer->inputs[1]);
    x = x->producer->inputs[0];
  }
  return x;
}

/// Whether a mask adds no rows or columns. A key length that is only spelled otherwise must be the same.
bool keeps_matrices(const Value* scores, const Value* masked) {
  return scores->rank() >= 2 && scores->shape.rbegin()[1] == masked->shape.rbegin()[1] &&
         (scores->shape.back() == masked->shape.back() || !scores->shape.back().is_constant());
}

std::optional<Scores> parse_scores(Value* x, int masks_allowed) {
  Scores scores;
  scores.product = exclusively_produced_by<op::MatMul>(behind_scales(x, scores.scale));
  if (scores.product != nullptr) {
    return scores;
  }
  const Node* node = exclusively_produced_by<op::Apply>(x);
  const bool selects = applies(node, Function::select);
  if (masks_allowed == 0 || !(selects || applies(node, Function::add))) {
    return std::nullopt;
  }
  const auto sides = std::span(node->inputs).last(2);
  for (const int side : {0, 1}) {
    Value* inner = sides[side];
    Value* other = sides[1 - side];
    const std::optional<double> fill = scalar_of(other);
    if (!keeps_matrices(inner, x) || (selects && !(fill && *fill <= kMaskingFill))) {
      continue;
    }
    if (std::optional<Scores> found = parse_scores(inner, masks_allowed - 1)) {
      found->masks.push_back(selects ? Mask{nullptr, node->inputs[0], side == 0, *fill} : Mask{other});
      return found;
    }
  }
  return std::nullopt;
}

/// The masks as one tensor to add; null where there are none.
Value* additive_mask(Builder& builder, const std::vector<Mask>& masks) {
  Value* sum = nullptr;
  for (const Mask& mask : masks) {
    if (mask.added != nullptr) {
      sum = sum != nullptr ? builder.add(sum, mask.added) : mask.added;
      continue;
    }
    Value* kept = sum != nullptr ? sum : builder.scalar(0, DType::f32);
    Value* fill = builder.scalar(std::min(mask.fill, kSwallowingFill), DType::f32);
    sum = builder.select(mask.condition, mask.keeps_where_true ? kept : fill,
                         mask.keeps_where_true ? fill : kept);
  }
  return sum;
}

Patch recognise_attention(Node& node, Builder& builder) {
  constexpr int kMostMasks = 3;
  static const Pattern unguarded = anything();
  static const Pattern guard = call(Function::select, {call(Function::is_nan, {unguarded}), 0.0, unguarded});
  if (node.as<op::MatMul>() == nullptr || node.output()->dtype != DType::f32 ||
      node.inputs[0]->producer == nullptr) {
    return {};
  }
  const std::optional<Match> guarded = match(guard, *node.inputs[0]->producer);
  const Value* weights = guarded ? (*guarded)[unguarded] : node.inputs[0];
  const Node* softmax = produced_by<op::Softmax>(weights);
  if (softmax == nullptr || softmax->as<op::Softmax>()->logarithm ||
      softmax->as<op::Softmax>()->axis != weights->rank() - 1) {
    return {};
  }
  std::optional<Scores> scores = parse_scores(softmax->inputs[0], kMostMasks);
  if (!scores || scores->product->inputs[1]->constant) {
    return {};
  }
  if (!node.inputs[0]->has_one_use() || (guarded && (weights->users.size() != 2 || weights->exports > 0))) {
    return Patch::declined("the attention weights are used elsewhere");
  }
  const auto is_mild = [](const Mask& mask) {
    return mask.condition != nullptr && mask.fill > kSwallowingFill;
  };
  if (scores->masks.size() > 1 && std::ranges::any_of(scores->masks, is_mild)) {
    return Patch::declined("one mask's fill competes with another mask");
  }
  Value* q = behind_scales(scores->product->inputs[0], scores->scale);
  Value* k = behind_scales(scores->product->inputs[1], scores->scale);
  Value* v = node.inputs[1];
  if (!has_transposed_weights(scores->product->op)) {
    k = transposed(builder, k, matrix_transposition(k->rank()));
  }
  if (has_transposed_weights(node.op)) {
    v = transposed(builder, v, matrix_transposition(v->rank()));
  }
  std::vector<Value*> inputs = {q, k, v};
  if (Value* mask = additive_mask(builder, scores->masks)) {
    inputs.push_back(mask);
  }
  return builder.emit(op::Attention{static_cast<float>(scores->scale), guarded.has_value()}, inputs);
}

// Older exports multiply as [batch * heads, ...] and mask as [batch, heads, ...]. The next three rules move
// the Reshapes between the two out to q, k and v.

Dims leading_sizes(const Value* matrices) {
  return {matrices->shape.begin(), matrices->shape.end() - 2};
}

/// What `x` is a Reshape of, if only the axes before the matrices change and nothing else needs that.
Value* before_regrouping(const Value* x) {
  Value* source = produced_by<op::Reshape>(x) != nullptr ? x->producer->inputs[0] : nullptr;
  const bool regroups =
      source != nullptr && source->has_one_use() && x->has_one_use() && have_equal_matrices(x, source);
  return regroups ? source : nullptr;
}

Value* regrouped(Builder& builder, Value* matrices, Dims leading) {
  leading.insert(leading.end(), matrices->shape.end() - 2, matrices->shape.end());
  return reshaped(builder, matrices, leading);
}

Patch regroup_scores(Node& node, Builder& builder) {
  Value* scores = before_regrouping(node.output());
  if (scores == nullptr || !holds_any<op::Apply, op::Softmax>(node.output()->users[0]->op)) {
    return {};
  }
  double scale = 1;
  const Node* product = exclusively_produced_by<op::MatMul>(behind_scales(scores, scale));
  const auto can_regroup = [&](Value* x) {
    return !x->constant && leading_sizes(x) == leading_sizes(scores) &&
           produced_by<op::Softmax>(behind_reshapes(x)) == nullptr;
  };
  if (product == nullptr || !std::ranges::all_of(product->inputs, can_regroup)) {
    return {};
  }
  const Dims leading = leading_sizes(node.output());
  Value* q = regrouped(builder, product->inputs[0], leading);
  Value* result = builder.emit(product->op, {q, regrouped(builder, product->inputs[1], leading)});
  return scale == 1 ? result : builder.multiply(result, scale);
}

Patch regroup_softmax(Node& node, Builder& builder) {
  const auto* softmax = node.as<op::Softmax>();
  Value* scores = softmax != nullptr && softmax->axis == node.output()->rank() - 1
                      ? before_regrouping(node.inputs[0])
                      : nullptr;
  if (scores == nullptr) {
    return {};
  }
  return builder.reshape(builder.emit(op::Softmax{scores->rank() - 1, softmax->logarithm}, {scores}),
                         node.output()->shape);
}

Patch regroup_values(Node& node, Builder& builder) {
  Value* weights = node.as<op::MatMul>() != nullptr ? before_regrouping(node.inputs[0]) : nullptr;
  if (weights == nullptr || produced_by<op::Softmax>(weights) == nullptr ||
      leading_sizes(node.inputs[0]) != leading_sizes(node.inputs[1])) {
    return {};
  }
  Value* v = regrouped(builder, node.inputs[1], leading_sizes(weights));
  return builder.reshape(builder.emit(node.op, {weights, v}), node.output()->shape);
}

/// Where groups of query heads share a key and value head, broadcasting stands in for the copies.
Patch share_heads(Node& node, Builder& builder) {
  if (node.as<op::Attention>() == nullptr) {
    return {};
  }
  const Value* keys = before_regrouping(node.inputs[1]);
  const Value* values = before_regrouping(node.inputs[2]);
  const auto is_repeated = [&](const Value* x) {
    const Node* expand = x != nullptr ? produced_by<op::Expand>(x) : nullptr;
    return expand != nullptr && have_equal_matrices(x, expand->inputs[0]) &&
           leading_sizes(x) == leading_sizes(keys);
  };
  const Dims heads = leading_sizes(node.output());
  const auto has_all_heads = [&](const Value* x) { return leading_sizes(x) == heads; };
  if (!is_repeated(keys) || !is_repeated(values) ||
      !std::all_of(node.inputs.begin(), node.inputs.begin() + 3, has_all_heads)) {
    return {};
  }
  std::vector<Value*> inputs = {nullptr, keys->producer->inputs[0], values->producer->inputs[0]};
  if (node.inputs.size() > inputs.size()) {
    Value* mask = node.inputs.back();
    const Dims shape = padded_to_rank(mask->shape, node.output()->rank());
    std::optional<Dims> sizes =
        operand_shape_after_reshape({shape.begin(), shape.end() - 2}, heads, leading_sizes(keys));
    if (!sizes) {
      return {};
    }
    sizes->insert(sizes->end(), shape.end() - 2, shape.end());
    inputs.push_back(reshaped(builder, mask, *sizes));
  }
  inputs[0] = regrouped(builder, node.inputs[0], leading_sizes(keys));
  return builder.reshape(builder.emit(node.op, inputs), node.output()->shape);
}

}  // namespace

Rules attention_rules() {
  return {
      {"regroup scores", regroup_scores},         {"regroup a softmax", regroup_softmax},
      {"regroup values", regroup_values},         {"attention", recognise_attention},
      {"share key and value heads", share_heads},
  };
}

}  // namespace strop::passes
