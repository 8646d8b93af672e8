#pragma once

#include <vector>

#include "graph/builder.h"
#include "import/tensorflow/node_def.h"
#include "import/tensorflow/operand.h"

namespace strop::tensorflow {

/// Adds a plug-in's node, for every format whose attributes are TensorFlow's.
std::vector<Value*> lower_custom(Builder& builder, op::Custom custom, const Attributes& attributes,
                                 const Operands& operands);

}  // namespace strop::tensorflow
