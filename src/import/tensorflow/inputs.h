#pragma once

// The inputs of graphs whose tensors have TensorFlow's names.

#include <string>
#include <string_view>

#include "graph/builder.h"
#include "import/model.h"

namespace strop::tensorflow {

/// The shape of an input, with a symbol for each open size. TensorFlow does not name sizes, so open batches
/// are taken to be one `batch`: that lets more fuse, and the engine lowers again for inputs that belie it.
Dims declared_dims(std::string_view input, const Shape& sizes, const Dim& batch);

/// The shape that a request gives a tensor, with or without ":0" after its name; otherwise null.
const Dims* requested_shape(const ImportRequest& request, const std::string& tensor);

/// Adds an input, and returns it, or the constant that the request gives for it. Throws NeedsShapes where
/// even its rank is open.
Value* add_input(Builder& builder, const Declaration& input, const ImportRequest& request);

}  // namespace strop::tensorflow
