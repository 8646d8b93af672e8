#pragma once

// Tensors as the C interface and plug-ins see them.

#include "strop/strop.h"
#include "strop/tensor.h"

namespace strop {

strop_tensor to_c_tensor(DType dtype, const Shape& shape, void* data = nullptr);
strop_tensor to_c_tensor(const Tensor& tensor);

/// Each fails where the number is out of range.
DType dtype_in(const strop_tensor& tensor);
Shape shape_in(const strop_tensor& tensor);

/// Refers to the same data. Fails unless the tensor is valid.
Tensor from_c_tensor(const strop_tensor& tensor);

}  // namespace strop
