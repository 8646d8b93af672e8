#pragma once

// TensorFlow's operators, for every format that holds them: GraphDef, TFLite and UFF.

#include <string_view>
#include <vector>

#include "graph/builder.h"
#include "import/tensorflow/node_def.h"

namespace strop::tensorflow {

/// Whether `lower_operation` knows the operation.
bool has_operation(std::string_view operation);

/// All that it knows, in alphabetical order.
std::vector<std::string_view> operation_names();

/// Adds what computes an operation from tensors to tensors, and returns its outputs, as in
/// `lower_operation(builder, "Pack", {{"axis", 1}}, {a, b})`. The attributes that only repeat the types
/// and number of the inputs (T, Tidx, N...) may be left out. Fails on one that it does not understand.
std::vector<Value*> lower_operation(Builder& builder, std::string_view operation,
                                    const Attributes& attributes, const std::vector<Value*>& inputs);

}  // namespace strop::tensorflow
