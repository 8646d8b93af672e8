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

std::optional<Scores> parse_scores(Value* x, int masks_allowed) {
  Scores scores;
  scores.product = exclusively_produced_by<op::MatMul>(behind_scales(x, scores.scale));
  if (scores.product != nullptr) {
    return scores.product->output()->shape == x->shape ? std::optional(scores) : std::nullopt;
  }
  const Node* node = exclusively_produced_by<op::Apply>(x);
  const bool selects = applies(node, Function::select);
  if (masks_allowed == 0 || !(selects || applies(node, Function::add))) {
    return std::nullopt;
  }
  for (const int side : {0, 1}) {
    Value* inner = node->inputs[side + (selects ? 1 : 0)];
    Value* other = node->inputs[1 - side + (selects ? 1 : 0)];
    const std::optional<double> fill = scalar_of(other);
    if (inner->shape != x->shape || (selects && !(fill && *fill <= kMaskingFill))) {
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
  k = scores->product->as<op::MatMul>()->transpose_b
          ? k
          : transposed(builder, k, matrix_transposition(k->rank()));
  v = node.as<op::MatMul>()->transpose_b ? transposed(builder, v, matrix_transposition(v->rank())) : v;
  std::vector<Value*> inputs = {q, k, v};
  if (Value* mask = additive_mask(builder, scores->masks)) {
    inputs.push_back(mask);
  }
  return builder.emit(op::Attention{static_cast<float>(scores->scale), guarded.has_value()}, inputs);
}

}  // namespace

Rules attention_rules() {
  return {{"attention", recognise_attention}};
}

}  // namespace strop::passes
