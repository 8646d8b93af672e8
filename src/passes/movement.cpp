#include <algorithm>

#include "passes/axes.h"
#include "passes/query.h"
#include "passes/rules.h"

namespace strop::passes {
namespace {

Patch merge_reshapes(Node& node, Builder& builder) {
  if (!holds_any<op::Reshape, op::Expand>(node.op)) {
    return {};
  }
  Value* x = node.inputs[0];
  const Dims& shape = node.output()->shape;
  const bool simpler = node.as<op::Expand>() != nullptr
                           ? padded_to_rank(x->shape, node.output()->rank()) == shape
                           : x->shape == shape || behind_reshapes(x) != x;
  return simpler ? Patch(reshaped(builder, x, shape)) : Patch();
}

Patch merge_transposes(Node& node, Builder& builder) {
  const auto* transpose = node.as<op::Transpose>();
  if (transpose == nullptr) {
    return {};
  }
  Value* x = node.inputs[0];
  const bool simpler =
      produced_by<op::Transpose>(x) != nullptr || !moves_elements(transpose->permutation, x->shape);
  return simpler ? Patch(transposed(builder, x, transpose->permutation)) : Patch();
}

/// Reshape, Transpose, Reshape becomes Reshape, Transpose where the second Reshape allows.
Patch merge_reshapes_around_transpose(Node& node, Builder& builder) {
  const Node* transpose =
      node.as<op::Reshape>() != nullptr ? exclusively_produced_by<op::Transpose>(node.inputs[0]) : nullptr;
  if (transpose == nullptr || produced_by<op::Reshape>(transpose->inputs[0]) == nullptr) {
    return {};
  }
  const Dims& shape = node.output()->shape;
  const std::optional<Axes> order = order_through_reshape(
      node.inputs[0]->shape, shape, inverse(transpose->as<op::Transpose>()->permutation));
  if (!order) {
    return {};
  }
  return transposed(builder, reshaped(builder, transpose->inputs[0], permuted(shape, *order)),
                    inverse(*order));
}

/// Reshapes the parts of a Concat rather than the whole, where that undoes a Reshape of theirs.
Patch reshape_before_concat(Node& node, Builder& builder) {
  const Node* concat =
      node.as<op::Reshape>() != nullptr ? exclusively_produced_by<op::Concat>(node.inputs[0]) : nullptr;
  if (concat == nullptr) {
    return {};
  }
  const int axis = concat->as<op::Concat>()->axis;
  const std::optional<int> new_axis = axis_after_reshape(node.inputs[0]->shape, node.output()->shape, axis);
  if (!new_axis) {
    return {};
  }
  const auto shape_for = [&](const Value* part) {
    Dims shape = node.output()->shape;
    shape[*new_axis] = part->shape[axis];
    return shape;
  };
  if (std::ranges::none_of(concat->inputs,
                           [&](Value* part) { return behind_reshapes(part)->shape == shape_for(part); })) {
    return {};
  }
  std::vector<Value*> parts;
  for (Value* part : concat->inputs) {
    parts.push_back(reshaped(builder, part, shape_for(part)));
  }
  return builder.concat(parts, *new_axis);
}

/// A Pad comes after a Reshape that spares its axes, where a convolution can take it in.
Patch reshape_before_pad(Node& node, Builder& builder) {
  const Node* source =
      node.as<op::Reshape>() != nullptr ? exclusively_produced_by<op::Pad>(node.inputs[0]) : nullptr;
  if (source == nullptr) {
    return {};
  }
  const op::Pad& pad = *source->as<op::Pad>();
  Value* x = source->inputs[0];
  Dims shape = node.output()->shape;
  op::Pad moved{Dims(shape.size(), 0), Dims(shape.size(), 0), pad.mode};
  for (int axis = 0; axis < x->rank(); ++axis) {
    if (pad.before[axis] == 0 && pad.after[axis] == 0) {
      continue;
    }
    const std::optional<int> new_axis = axis_after_reshape(node.inputs[0]->shape, node.output()->shape, axis);
    if (!new_axis) {
      return {};
    }
    shape[*new_axis] = x->shape[axis];
    moved.before[*new_axis] = pad.before[axis];
    moved.after[*new_axis] = pad.after[axis];
  }
  return builder.emit(moved, {reshaped(builder, x, shape), source->inputs[1]});
}

/// Element-wise work is done before an Expand, which broadcasting then often makes needless.
Patch expand_last(Node& node, Builder& builder) {
  if (!holds_any<op::Apply, op::Cast, op::Expand>(node.op)) {
    return {};
  }
  std::vector<Value*> inputs = node.inputs;
  for (Value*& input : inputs) {
    const Node* expand = produced_by<op::Expand>(input);
    input = expand != nullptr ? expand->inputs[0] : input;
  }
  return inputs != node.inputs ? Patch(builder.expand(builder.emit(node.op, inputs), node.output()->shape))
                               : Patch();
}

Patch broadcast_in_product(Node& node, Builder& builder) {
  if (node.as<op::MatMul>() == nullptr) {
    return {};
  }
  for (const int side : {0, 1}) {
    const Node* expand = produced_by<op::Expand>(node.inputs[side]);
    const Value* matrices = expand != nullptr ? expand->inputs[0] : nullptr;
    if (matrices != nullptr && matrices->rank() >= 2 &&
        std::equal(matrices->shape.rbegin(), matrices->shape.rbegin() + 2,
                   expand->output()->shape.rbegin())) {
      std::vector<Value*> inputs = node.inputs;
      inputs[side] = expand->inputs[0];
      return builder.expand(builder.emit(node.op, inputs), node.output()->shape);
    }
  }
  return {};
}

/// A product reads its second operand either way round, so a Transpose of it need not move the last axis.
Patch transpose_in_product(Node& node, Builder& builder) {
  const auto* product = node.as<op::MatMul>();
  if (product == nullptr) {
    return {};
  }
  const int rank = node.inputs[1]->rank();
  if (behind_transposes(node.inputs[1]).order[rank - 2] != rank - 1) {
    return {};
  }
  Value* b = transposed(builder, node.inputs[1], matrix_transposition(rank));
  return builder.emit(op::MatMul{!product->transpose_b}, {node.inputs[0], b});
}

/// Weights are a plain matrix, and the axes before a product's last need not be flattened for it.
Patch unflatten_product(Node& node, Builder& builder) {
  if (node.as<op::MatMul>() == nullptr) {
    return {};
  }
  Value* a = behind_reshapes(node.inputs[0]);
  Value* b = node.inputs[1];
  const Dims matrix(b->shape.end() - 2, b->shape.end());
  if (!b->constant || padded_to_rank(matrix, b->rank()) != b->shape) {
    return {};
  }
  if (a->rank() < 2 || a->shape.back() != node.inputs[0]->shape.back() || a->shape.back() == 0) {
    a = node.inputs[0];
  }
  if (a == node.inputs[0] && b->rank() == 2) {
    return {};
  }
  return reshaped(builder, builder.emit(node.op, {a, builder.reshape(b, matrix)}), node.output()->shape);
}

/// Where a product reads a transposed and flattened tensor, its weights are reordered instead.
Patch transpose_into_weights(Node& node, Builder& builder) {
  if (node.as<op::MatMul>() == nullptr || !has_constant_weights(&node)) {
    return {};
  }
  Value* a = node.inputs[0];
  const Node* transpose = produced_by<op::Transpose>(behind_reshapes(a));
  if (transpose == nullptr) {
    return {};
  }
  const Axes& order = transpose->as<op::Transpose>()->permutation;
  const Dims& shape = transpose->output()->shape;
  const std::vector<AxisGroup> groups = reshape_groups(shape, a->shape);
  if (groups.empty() || groups.back().to != Axes{a->rank() - 1}) {
    return {};
  }
  // The summed axes must be the last ones on both sides of the Transpose, with the others left in order.
  const Dims sizes = permuted(shape, groups.back().from);
  Axes summed = permuted(order, groups.back().from);
  Axes others = essential_order(order, transpose->inputs[0]->shape);
  others.resize(others.size() - summed.size());
  if (!is_constant(sizes) || summed.empty() || !std::ranges::is_sorted(others) ||
      (!others.empty() && others.back() > std::ranges::min(summed))) {
    return {};
  }
  Value* weights = node.inputs[1];
  if (!is_cheap_to_copy(weights)) {
    return Patch::declined("the weights are shared");
  }
  const bool output_major = node.as<op::MatMul>()->transpose_b;
  Dims split = sizes;
  split.insert(output_major ? split.begin() : split.end(), node.output()->shape.back());
  summed.insert(output_major ? summed.begin() : summed.end(), output_major ? -1 : kMostAxes);
  Axes reordering = axis_range(0, static_cast<int>(split.size()));
  std::ranges::sort(reordering, {}, [&](int axis) { return summed[axis]; });
  Value* reordered =
      builder.reshape(builder.transpose(builder.reshape(weights, split), reordering), weights->shape);
  return builder.emit(node.op, {reshaped(builder, transpose->inputs[0], a->shape), reordered});
}

/// Exporters flatten each group of a group normalisation, which would pin the channels before the pixels.
Patch unflatten_groups(Node& node, Builder& builder) {
  const auto* normalize = node.as<op::Normalize>();
  if (normalize == nullptr || node.output()->rank() != 3 || normalize->axes != Axes{2}) {
    return {};
  }
  Value* image = behind_reshapes(node.inputs[0]);
  const Dims& flat = node.output()->shape;
  Dims grouped = image->shape;
  if (image == node.inputs[0] || image->rank() < 3 || image->rank() >= kMostAxes || grouped[0] != flat[0] ||
      !grouped[1].is_constant() || !flat[1].is_constant() || flat[1].value() < 2 ||
      grouped[1].value() % flat[1].value() != 0) {
    return {};
  }
  grouped[1] = floor_div(grouped[1], flat[1]);
  if (grouped[1] == 1) {
    return {};
  }
  grouped.insert(grouped.begin() + 1, flat[1]);
  const op::Normalize over_groups{axis_range(2, image->rank() + 1), normalize->epsilon, normalize->center};
  return builder.reshape(builder.emit(over_groups, {builder.reshape(image, grouped)}), flat);
}

}  // namespace

Rules movement_rules() {
  return {
      {"merge reshapes", merge_reshapes},
      {"merge transposes", merge_transposes},
      {"merge reshapes around a transpose", merge_reshapes_around_transpose},
      {"reshape before a concat", reshape_before_concat},
      {"reshape before a pad", reshape_before_pad},
      {"expand last", expand_last},
      {"broadcast in a product", broadcast_in_product},
      {"transpose in a product", transpose_in_product},
      {"unflatten a product", unflatten_product},
      {"fold a transpose into weights", transpose_into_weights},
      {"unflatten groups", unflatten_groups},
  };
}

}  // namespace strop::passes
