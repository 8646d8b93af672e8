#pragma once

#include <vector>

#include "import/tensorflow/node_def.h"

namespace strop::uff {

/// The nodes of a UFF file, with their fields as attributes and references resolved.
///
/// A list of dimension orders becomes a list of strings with a character for each stored axis: '0' for the
/// batch or a filter's outputs, '1' for the channels or its inputs, and '+' for all the spatial axes. So NHWC
/// is "0+1".
std::vector<tensorflow::NodeDef> parse_meta_graph(const Bytes& content);

}  // namespace strop::uff
