#include "passes/reorder.h"

#include <algorithm>

#include "base/overloaded.h"
#include "passes/axes.h"

namespace strop::passes {
namespace {

bool broadcasts_inputs(const Op& op) {
  return holds_any<op::Apply, op::Cast, op::Quantize, op::Dequantize, op::Expand>(op);
}

/// Whether the input's axes are those of the node's output. A fill, indices and weights are not.
bool follows_order(const Node& node, std::size_t input) {
  return input == 0 || broadcasts_inputs(node.op) || node.as<op::Concat>() != nullptr;
}

bool works_in_order(const Node& node, const Axes& order) {
  if (node.as<op::Gather>() != nullptr) {
    return node.inputs[1]->rank() == 1;
  }
  if (node.as<op::MatMul>() != nullptr) {
    return node.inputs[1]->rank() == 2 && node.epilogue.empty() && order.back() == node.output()->rank() - 1;
  }
  return node.epilogue.empty() && (broadcasts_inputs(node.op) ||
                                   holds_any<op::Concat, op::Slice, op::Pad, op::Reduce, op::ArgExtreme,
                                             op::Cumulate, op::Softmax, op::Normalize, op::Resize>(node.op));
}

Op reordered(Op op, const Axes& order) {
  const Axes position = inverse(order);
  const auto move_axes = [&](Axes& axes) {
    axes = permuted(position, axes);
    std::ranges::sort(axes);
  };
  std::visit(Overloaded{
                 [&](op::Reshape& reshape) { reshape.shape = permuted(reshape.shape, order); },
                 [&](op::Expand& expand) { expand.shape = permuted(expand.shape, order); },
                 [&](op::Slice& slice) {
                   slice = {permuted(slice.starts, order), permuted(slice.sizes, order),
                            permuted(slice.steps, order)};
                 },
                 [&](op::Pad& pad) {
                   pad = {permuted(pad.before, order), permuted(pad.after, order), pad.mode};
                 },
                 [&](op::Resize& resize) { resize.axes = permuted(resize.axes, order); },
                 [&](op::Reduce& reduce) { move_axes(reduce.axes); },
                 [&](op::Normalize& normalize) { move_axes(normalize.axes); },
                 [&](auto& other) {
                   if constexpr (requires { other.axis; }) {
                     other.axis = position[other.axis];
                   }
                 },
             },
             op);
  return op;
}

}  // namespace

std::optional<Orders> orders_for(const Node& node, const Value* value, const Axes& order) {
  const Value* output = node.output();
  if (node.as<op::Reshape>() != nullptr) {
    const bool forward = value != output;
    const std::optional<Axes> other =
        order_through_reshape(value->shape, (forward ? output : node.inputs[0])->shape, order);
    if (!other) {
      return std::nullopt;
    }
    return forward ? Orders{order, *other} : Orders{*other, order};
  }
  if (node.inputs.empty() || value->rank() != output->rank() || !works_in_order(node, order) ||
      (value != output && value != node.inputs[0] && !follows_order(node, 1))) {
    return std::nullopt;
  }
  return Orders{order, order};
}

Axes input_order(const Node& node, const Orders& orders, std::size_t input) {
  const int rank = node.inputs[input]->rank();
  if (!follows_order(node, input)) {
    return axis_range(0, rank);
  }
  const int missing = static_cast<int>(orders.input.size()) - rank;
  Axes order;
  for (const int axis : orders.input) {
    if (axis >= missing) {
      order.push_back(axis - missing);
    }
  }
  return order;
}

Value* build_reordered(Builder& builder, const Node& node, const Orders& orders) {
  std::vector<Value*> inputs = node.inputs;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (follows_order(node, i) && inputs[i]->rank() > 0) {
      const Dims shape =
          permuted(padded_to_rank(inputs[i]->shape, static_cast<int>(orders.input.size())), orders.input);
      inputs[i] = builder.reshape(builder.transpose(inputs[i], input_order(node, orders, i)), shape);
    }
  }
  return builder.transpose(builder.emit(reordered(node.op, orders.output), inputs), inverse(orders.output));
}

}  // namespace strop::passes
