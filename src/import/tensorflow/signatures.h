#pragma once

// What is known of a node without lowering it.

#include <string>
#include <string_view>

#include "import/tensorflow/node_def.h"

namespace strop::tensorflow {

/// Such as "node 'conv1' (Conv2D)".
std::string describe(const NodeDef& node);

/// The attribute, where the node has it with this type; otherwise null.
template <class T>
const T* find_attribute(const NodeDef& node, std::string_view name) {
  const auto found = node.attributes.find(name);
  return found != node.attributes.end() ? std::get_if<T>(&found->second) : nullptr;
}

/// The operation's name without the "Ref" of the spelling that control flow has for variables.
std::string_view without_ref(std::string_view operation);

/// Whether every output is the first input, when the operation runs at all.
bool hands_on(std::string_view operation);

bool is_placeholder(std::string_view operation);

/// Whether the operation declares or reads a variable, as none in a frozen graph does.
bool is_variable(std::string_view operation);

/// The number of the output that functions call by this name.
int output_position(std::string_view operation, std::string_view output);

/// How many of the node's outputs are results, rather than by-products for training.
int result_count(const NodeDef& node);

/// The type of an output. Fails where Strop does not have it.
DType output_type(const NodeDef& node, int output);

}  // namespace strop::tensorflow
