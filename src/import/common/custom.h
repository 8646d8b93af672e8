#pragma once

// Nodes that Strop does not know and a plug-in does.

#include <cstdint>
#include <string>
#include <vector>

#include "graph/builder.h"
#include "graph/plugins.h"

namespace strop {

op::CustomAttribute custom_attribute(std::string name, std::vector<std::int64_t> integers);
op::CustomAttribute custom_attribute(std::string name, std::vector<double> reals);
op::CustomAttribute custom_attribute(std::string name, std::vector<std::string> texts);
/// The elements in order, without their shape.
op::CustomAttribute custom_attribute(std::string name, const Tensor& tensor);

/// Adds the node, with the results that its shape rule gives.
std::vector<Value*> emit_custom(Builder& b, op::Custom custom, std::vector<Value*> inputs);

}  // namespace strop
