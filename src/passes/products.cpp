#include <algorithm>

#include "passes/axes.h"
#include "passes/query.h"
#include "passes/rules.h"

namespace strop::passes {
namespace {

Patch broadcast_in_product(Node& node, Builder& builder) {
  if (node.as<op::MatMul>() == nullptr) {
    return {};
  }
  for (const int side : {0, 1}) {
    const Node* expand = produced_by<op::Expand>(node.inputs[side]);
    if (expand != nullptr && have_equal_matrices(expand->inputs[0], expand->output())) {
      std::vector<Value*> inputs = node.inputs;
      inputs[side] = expand->inputs[0];
      return builder.expand(builder.emit(node.op, inputs), node.output()->shape);
    }
  }
  return {};
}

/// A product reads its second operand either way round, so a Transpose of it need not move the last axis.
Patch transpose_in_product(Node& node, Builder& builder) {
  if (!is_matrix_product(node.op)) {
    return {};
  }
  const int rank = node.inputs[1]->rank();
  if (behind_transposes(node.inputs[1]).order[rank - 2] != rank - 1) {
    return {};
  }
  Op product = node.op;
  auto* plain = std::get_if<op::MatMul>(&product);
  bool& transpose_b =
      plain != nullptr ? plain->transpose_b : std::get<op::IntegerMatMul>(product).transpose_b;
  transpose_b = !transpose_b;
  std::vector<Value*> inputs = node.inputs;
  inputs[1] = transposed(builder, inputs[1], matrix_transposition(rank));
  return builder.emit(product, inputs);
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

/// Weights whose summed axis is split into `sizes`, with those axes put in the order of their `places`.
Value* with_summed_axes_sorted(Builder& builder, Value* weights, bool output_major, Dims sizes, Axes places) {
  if (output_major) {
    sizes.insert(sizes.begin(), weights->shape.front());
    places.insert(places.begin(), -1);
  } else {
    sizes.push_back(weights->shape.back());
    places.push_back(kMostAxes);
  }
  Axes order = axis_range(0, static_cast<int>(sizes.size()));
  std::ranges::sort(order, {}, [&](int axis) { return places[axis]; });
  return builder.reshape(builder.transpose(builder.reshape(weights, sizes), order), weights->shape);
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
  const Axes summed = permuted(order, groups.back().from);
  Axes others = essential_order(order, transpose->inputs[0]->shape);
  others.resize(others.size() - summed.size());
  if (!is_constant(sizes) || summed.empty() || summed.size() >= kMostAxes ||
      !std::ranges::is_sorted(others) || (!others.empty() && others.back() > std::ranges::min(summed))) {
    return {};
  }
  Value* weights = node.inputs[1];
  if (!is_cheap_to_copy(weights)) {
    return Patch::declined("the weights are shared");
  }
  Value* reordered =
      with_summed_axes_sorted(builder, weights, has_transposed_weights(node.op), sizes, summed);
  return builder.emit(node.op, {reshaped(builder, transpose->inputs[0], a->shape), reordered});
}

}  // namespace

Rules product_rules() {
  return {
      {"broadcast in a product", broadcast_in_product},
      {"transpose in a product", transpose_in_product},
      {"unflatten a product", unflatten_product},
      {"fold a transpose into weights", transpose_into_weights},
  };
}

}  // namespace strop::passes
