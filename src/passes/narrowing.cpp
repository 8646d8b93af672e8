// Where only a part of a result is read, as with a transformer's first or last token, only that part is
// computed: the Slice moves up through the nodes that treat its positions independently.

#include <algorithm>

#include "passes/axes.h"
#include "passes/query.h"
#include "passes/rules.h"

namespace strop::passes {
namespace {

/// The Slice of an operand that gives the same part of a broadcast result, if the sizes settle that.
std::optional<op::Slice> slice_of_operand(const op::Slice& slice, const Dims& result, const Value* operand) {
  op::Slice own = whole_of(operand);
  const int missing = static_cast<int>(result.size()) - operand->rank();
  for (int axis = 0; axis < operand->rank(); ++axis) {
    if (operand->shape[axis] == result[missing + axis]) {
      own.starts[axis] = slice.starts[missing + axis];
      own.sizes[axis] = slice.sizes[missing + axis];
      own.steps[axis] = slice.steps[missing + axis];
    } else if (operand->shape[axis] != 1) {
      return std::nullopt;
    }
  }
  return own;
}

/// The axes along which a node mixes elements; nothing for a node that a Slice cannot cross.
std::optional<Axes> mixed_axes(const Node& node) {
  if (holds_any<op::Softmax, op::Normalize>(node.op)) {
    return normalized_axes(node);
  }
  if (node.as<op::MatMul>() != nullptr && node.inputs[1]->rank() == 2) {
    return Axes{node.output()->rank() - 1};
  }
  return holds_any<op::Apply, op::Cast>(node.op) ? std::optional(Axes()) : std::nullopt;
}

bool can_cross(const op::Slice& slice, const Node& node) {
  const std::optional<Axes> mixed = mixed_axes(node);
  return mixed && node.epilogue.empty() &&
         std::ranges::all_of(*mixed, [&](int axis) { return takes_whole_axis(slice, node.output(), axis); });
}

/// Whether the Slice would come to rest between a layer and its epilogue.
bool would_split_epilogue(const op::Slice& slice, const Node& node) {
  constexpr std::size_t kMostNodes = 16;
  std::vector<const Node*> chain = {&node};
  for (std::size_t next = 0; next < chain.size() && next < kMostNodes; ++next) {
    if (chain[next]->as<op::Apply>() == nullptr) {
      continue;
    }
    for (const Value* operand : chain[next]->inputs) {
      if (operand->producer == nullptr || !operand->has_one_use() || operand->shape != node.output()->shape) {
        continue;
      }
      if (takes_epilogue(operand->producer) && !can_cross(slice, *operand->producer)) {
        return true;
      }
      chain.push_back(operand->producer);
    }
  }
  return false;
}

Patch slice_first(Node& node, Builder& builder) {
  const auto* slice = node.as<op::Slice>();
  if (slice == nullptr || !node.inputs[0]->has_one_use() || node.inputs[0]->producer == nullptr) {
    return {};
  }
  const Node& source = *node.inputs[0]->producer;
  if (!can_cross(*slice, source) || 2 * estimated_size(node.output()) > estimated_size(source.output()) ||
      would_split_epilogue(*slice, source)) {
    return {};
  }
  std::vector<op::Slice> slices;
  if (source.as<op::MatMul>() != nullptr) {
    slices = {*slice, whole_of(source.inputs[1])};
    slices[0].sizes.back() = source.inputs[0]->shape.back();
  }
  while (slices.size() < source.inputs.size()) {
    const auto own = slice_of_operand(*slice, source.output()->shape, source.inputs[slices.size()]);
    if (!own) {
      return {};
    }
    slices.push_back(*own);
  }
  std::vector<Value*> inputs;
  for (std::size_t i = 0; i < slices.size(); ++i) {
    inputs.push_back(builder.emit(slices[i], {source.inputs[i]}));
  }
  return builder.emit(source.op, inputs);
}

Patch slice_before_expand(Node& node, Builder& builder) {
  const auto* slice = node.as<op::Slice>();
  const Node* expand = slice != nullptr ? produced_by<op::Expand>(node.inputs[0]) : nullptr;
  const auto own =
      expand != nullptr ? slice_of_operand(*slice, expand->output()->shape, expand->inputs[0]) : std::nullopt;
  return own ? Patch(builder.expand(builder.emit(*own, expand->inputs), slice->sizes)) : Patch();
}

}  // namespace

Rules narrowing_rules() {
  return {
      {"compute only what a slice reads", slice_first},
      {"slice before an expand", slice_before_expand},
  };
}

}  // namespace strop::passes
