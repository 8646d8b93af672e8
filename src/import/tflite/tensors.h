#pragma once

// What a tensor's entry says of its elements: their type, their content, and the real numbers they stand for.

#include <optional>

#include "graph/builder.h"
#include "import/tflite/file.h"

namespace strop::tflite {

/// The type that holds the elements, or nothing for strings and the like. Narrow integers are held in bytes,
/// complex numbers as pairs along an added last axis, and a variable's handle as the bytes of its name.
std::optional<DType> held_type(const TensorEntry& tensor);

/// As above, but fails where there is none.
DType dtype_of(const TensorEntry& tensor);

bool is_complex(const TensorEntry& tensor);

/// Whether the entry stands for one of TensorFlow's lists, which has no held type.
bool is_list(const TensorEntry& tensor);

/// The declared shape, with a new symbol for each open size.
Dims declared_shape(const TensorEntry& tensor);

/// Whether the file holds the tensor's elements.
bool has_content(const TensorEntry& tensor);

/// The elements, dense and in the held type. They are used in place where the file has them so.
Tensor content_of(const TensorEntry& tensor);

/// Whether the elements are integers that stand for real numbers.
bool is_quantized(const TensorEntry& tensor);

/// The scale and zero point, where one of each serves the whole tensor.
std::optional<Quantization> quantization_of(const TensorEntry& tensor);

/// The real numbers that a quantised tensor's integers stand for. Other tensors are returned as they are.
Value* to_real(Builder& b, Value* stored, const TensorEntry& tensor, const Subgraph& subgraph);

/// An operator's result in the tensor's own type: quantised if the tensor is, and otherwise cast.
Value* to_stored(Builder& b, Value* real, const TensorEntry& tensor);

}  // namespace strop::tflite
