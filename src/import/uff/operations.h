#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "graph/builder.h"
#include "graph/plugins.h"
#include "import/common/windows.h"
#include "import/tensorflow/node_def.h"

namespace strop::uff {

/// UFF's own operations, but for Input.
std::vector<std::string_view> operation_names();

bool is_supported(const tensorflow::NodeDef& node, const Plugins& plugins);

/// Where the node takes its first input to keep the channels, if it is one of those whose word can be
/// trusted.
std::optional<compose::Channels> stated_channels(const tensorflow::NodeDef& node);

Value* lower_node(Builder& builder, const tensorflow::NodeDef& node, const std::vector<Value*>& inputs,
                  const Plugins& plugins);

}  // namespace strop::uff
