#pragma once

#include <optional>

#include "graph/plugins.h"
#include "import/onnx/call.h"

namespace strop::onnx {

/// A plug-in's operator for the node: one of its own domain, or else one that names none.
std::optional<op::Custom> find_custom(const Plugins& plugins, const NodeProto& node);

Operands lower_custom(Builder& b, op::Custom custom, Operands inputs, const Attributes& attributes,
                      const TensorStore& tensors);

}  // namespace strop::onnx
