#include <algorithm>

#include "graph/side_table.h"
#include "passes/axes.h"
#include "passes/query.h"
#include "passes/rules.h"

namespace strop::passes {
namespace {

/// Of a node's operands, it can fuse only with the one that is computed last. Each node takes that
/// operand's shape from before any Reshape, and Reshapes its own result instead.
class ReshapeSinker {
 public:
  Patch operator()(Node& node, Builder& builder) {
    record_depth(node);
    const bool can_fuse = node.as<op::Apply>() != nullptr || casts_to_bytes(&node);
    Value* home = can_fuse ? home_of(node) : nullptr;
    if (home == nullptr || home->shape == node.output()->shape) {
      return {};
    }
    std::vector<Dims> shapes;
    for (const Value* operand : node.inputs) {
      const std::optional<Dims> shape =
          operand_shape_after_reshape(operand->shape, node.output()->shape, home->shape);
      if (!shape) {
        return {};
      }
      shapes.push_back(*shape);
    }
    std::vector<Value*> operands;
    for (std::size_t i = 0; i < shapes.size(); ++i) {
      operands.push_back(reshaped(builder, node.inputs[i], shapes[i]));
    }
    return builder.reshape(builder.emit(node.op, operands), node.output()->shape);
  }

 private:
  void record_depth(const Node& node) {
    int depth = 0;
    for (const Value* input : node.inputs) {
      depth = std::max(depth, depths_[input->producer]);
    }
    depths_[&node] = node.as<op::Reshape>() != nullptr ? depth : depth + 1;
  }

  /// Next to a Transpose there is nothing to fuse with yet, but the layout pass may then remove it.
  int attraction_of(const Node* producer) {
    if (producer == nullptr) {
      return 0;
    }
    if (takes_epilogue(producer) || producer->as<op::Apply>() != nullptr) {
      return 1 + depths_[producer];
    }
    return producer->as<op::Transpose>() != nullptr ? 1 : 0;
  }

  Value* home_of(const Node& node) {
    const Dims& shape = node.output()->shape;
    Value* home = nullptr;
    std::pair<int, bool> best = {0, true};
    for (Value* operand : node.inputs) {
      Value* source = behind_reshapes(operand);
      const std::pair<int, bool> rating = {attraction_of(source->producer), source->shape == shape};
      if (rating > best && padded_to_rank(operand->shape, node.output()->rank()) == shape) {
        home = source;
        best = rating;
      }
    }
    return home;
  }

  SideTable<Node, int> depths_;
};

}  // namespace

Rules reshape_sinking_rules() {
  return {{"sink a reshape", ReshapeSinker()}};
}

}  // namespace strop::passes
