#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "base/convert.h"
#include "passes/query.h"
#include "passes/rules.h"

namespace strop::passes {
namespace {

bool is_half(const Value* value) {
  return value->dtype == DType::f16 || value->dtype == DType::bf16;
}

bool only_moves_elements(const Op& op) {
  return is_view(op) || holds_any<op::Concat, op::Pad, op::Gather, op::GatherElements, op::GatherND>(op);
}

/// Computes each node in float32 and casts the result back; the next node looks past that Cast, so it
/// survives only at a port. Tensors that are merely moved stay narrow, as an embedding table does.
class Widener {
 public:
  Patch operator()(Node& node, Builder& builder) {
    if (is_dynamic(node.op) || holds_any<op::Reinterpret, op::Custom>(node.op) ||
        std::ranges::none_of(node.inputs, is_half)) {
      return {};
    }
    const bool follows_arithmetic =
        std::ranges::any_of(node.inputs, [&](Value* x) { return narrowed_.contains(x); });
    if (const auto* cast = node.as<op::Cast>()) {
      return follows_arithmetic ? Patch(builder.cast(widened(node.inputs[0], builder), cast->dtype))
                                : Patch();
    }
    if (only_moves_elements(node.op) && !follows_arithmetic) {
      return {};
    }
    std::vector<Value*> inputs;
    for (Value* input : node.inputs) {
      inputs.push_back(widened(input, builder));
    }
    const std::vector<Value*> results = builder.emit_all(node.op, inputs);
    Patch patch;
    for (std::size_t i = 0; i < results.size(); ++i) {
      patch.replacements.push_back({node.outputs[i], narrowed(results[i], node.outputs[i]->dtype, builder)});
    }
    return patch;
  }

 private:
  Value* widened(Value* x, Builder& builder) {
    if (!is_half(x)) {
      return x;
    }
    if (narrowed_.contains(x)) {
      return x->producer->inputs[0];
    }
    Value*& wide = widened_[x];
    if (wide == nullptr || wide->released) {
      wide = x->constant ? builder.constant(convert(*x->constant, DType::f32)) : builder.cast(x, DType::f32);
    }
    return wide;
  }

  Value* narrowed(Value* x, DType dtype, Builder& builder) {
    if (x->dtype == dtype) {
      return x;
    }
    Value* narrow = builder.graph().add_node(op::Cast{dtype}, {x})->output();
    narrowed_.insert(narrow);
    return narrow;
  }

  std::unordered_set<const Value*> narrowed_;
  std::unordered_map<const Value*, Value*> widened_;
};

}  // namespace

Rules widening_rules() {
  return {{"widen to float32", Widener()}};
}

}  // namespace strop::passes
