#pragma once

#include <span>
#include <string>
#include <string_view>

#include "import/onnx/call.h"

namespace strop::onnx {

/// Adds a node's computation to the graph, and returns its outputs. Trailing ones that it does not support
/// may be left off.
using Lowering = Operands (*)(Builder& b, Call& call);

struct Operator {
  /// As `qualified_name` gives it.
  std::string_view name;
  Lowering lower;
};

using OperatorTable = std::span<const Operator>;

/// The type, after its domain and a dot unless that is the standard one.
std::string qualified_name(std::string_view domain, std::string_view op_type);

/// Null where the operator is not supported.
Lowering find_operator(std::string_view domain, std::string_view op_type);

// Each table is in the file of its name.
OperatorTable attention_operators();
OperatorTable control_flow_operators();
OperatorTable convolution_operators();
OperatorTable elementwise_operators();
OperatorTable generator_operators();
OperatorTable indexing_operators();
OperatorTable movement_operators();
OperatorTable normalization_operators();
OperatorTable packing_operators();
OperatorTable pooling_operators();
OperatorTable product_operators();
OperatorTable quantization_operators();
OperatorTable recurrent_operators();
OperatorTable reduction_operators();
OperatorTable sampling_operators();
OperatorTable sequence_operators();
OperatorTable signal_operators();
OperatorTable transformer_operators();

}  // namespace strop::onnx
