// Processors multiply uint8 by int8. An int8 tensor stands for the same numbers as the uint8 one that is 128
// greater, given a zero point that is too. So the activations of integer layers all become uint8, and only
// those at the graph's ports are ever converted.

#include <algorithm>
#include <unordered_map>

#include "passes/query.h"
#include "passes/rules.h"

namespace strop::passes {
namespace {

/// Whether adding a number to all the elements of the inputs adds it to those of the output.
bool only_chooses_elements(const Node& node) {
  return is_view(node.op) || picks_pixels(node.op) || holds_any<op::Concat, op::Pad, op::Gather>(node.op);
}

/// Computes each node in uint8 and converts the result back; the next node looks past that conversion.
class Unsigner {
 public:
  Patch operator()(Node& node, Builder& builder) {
    const auto has_twin = [&](const Value* x) { return twins_.contains(x); };
    if (node.as<op::Quantize>() != nullptr && node.output()->dtype == DType::i8 &&
        !node.output()->users.empty()) {
      return as_signed(rebuilt(node, {2}, builder), builder);
    }
    if (node.as<op::Dequantize>() != nullptr && has_twin(node.inputs[0]) &&
        node.inputs[2]->dtype == DType::i8) {
      return rebuilt(node, {0, 2}, builder);
    }
    if (is_integer_product(node.op) && node.inputs[0]->dtype == DType::i8) {
      return rebuilt(node, {0, 2}, builder);
    }
    if (is_integer_product(node.op) && has_twin(node.inputs[1])) {
      return rebuilt(node, {1, 3}, builder);
    }
    if (!only_chooses_elements(node) || std::ranges::none_of(node.inputs, has_twin)) {
      return {};
    }
    std::vector<Value*> inputs;
    for (Value* input : node.inputs) {
      inputs.push_back(input->dtype == DType::i8 ? as_unsigned(input, builder) : input);
    }
    return as_signed(builder.emit(node.op, inputs), builder);
  }

 private:
  static Value* offset(Value* x, double amount, DType dtype, Builder& builder) {
    return builder.cast(builder.add(builder.cast(x, DType::f32), amount), dtype);
  }

  Value* as_unsigned(Value* x, Builder& builder) const {
    const auto twin = twins_.find(x);
    return twin != twins_.end() ? twin->second : offset(x, 128, DType::u8, builder);
  }

  Value* as_signed(Value* twin, Builder& builder) {
    Value* x = offset(twin, -128, DType::i8, builder);
    if (!x->constant) {
      twins_[x] = twin;
    }
    return x;
  }

  /// The node, with these inputs in uint8.
  Value* rebuilt(const Node& node, std::initializer_list<std::size_t> places, Builder& builder) const {
    std::vector<Value*> inputs = node.inputs;
    for (const std::size_t place : places) {
      inputs[place] = as_unsigned(inputs[place], builder);
    }
    return builder.emit(node.op, inputs);
  }

  std::unordered_map<const Value*, Value*> twins_;
};

}  // namespace

Rules unsigned_code_rules() {
  return {{"make codes unsigned", Unsigner()}};
}

}  // namespace strop::passes
