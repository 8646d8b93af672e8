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
      {"unflatten groups", unflatten_groups},
  };
}

}  // namespace strop::passes
