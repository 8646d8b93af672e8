#pragma once

// One function for each operator. All may trust that `infer` has passed, and that some output is not empty.

#include <vector>

#include "graph/ops.h"
#include "strop/tensor.h"

namespace strop::reference {

using Tensors = std::vector<Tensor>;

/// An operator's inputs, and the type of its first output.
struct Call {
  const Tensors& inputs;
  const Type& output;

  const Tensor& operator[](std::size_t i) const { return inputs[i]; }
  DType dtype() const { return output.dtype; }
  Shape shape() const { return to_shape(output.shape); }
};

// elementwise.cpp
Tensor compute(const op::Apply& op, const Call& call);
Tensor compute(const op::Elementwise& op, const Call& call);
Tensor compute(const op::IntegerElementwise& op, const Call& call);
Tensor compute(const op::Cast& op, const Call& call);
Tensor compute(const op::Reinterpret& op, const Call& call);
Tensor compute(const op::Quantize& op, const Call& call);
Tensor compute(const op::Dequantize& op, const Call& call);

// custom.cpp
Tensors compute(const op::Custom& op, const Call& call);

// movement.cpp
Tensor compute(const op::Reshape& op, const Call& call);
Tensor compute(const op::Transpose& op, const Call& call);
Tensor compute(const op::Slice& op, const Call& call);
Tensor compute(const op::Expand& op, const Call& call);
Tensor compute(const op::Concat& op, const Call& call);
Tensor compute(const op::Pad& op, const Call& call);
Tensor compute(const op::Gather& op, const Call& call);
Tensor compute(const op::GatherElements& op, const Call& call);
Tensor compute(const op::GatherND& op, const Call& call);
Tensor compute(const op::ScatterElements& op, const Call& call);
Tensor compute(const op::ScatterND& op, const Call& call);
Tensor compute(const op::FromDims& op, const Call& call);
Tensor compute(const op::ToDims& op, const Call& call);
Tensor compute(const op::Iota& op, const Call& call);

// reductions.cpp
Tensor compute(const op::Reduce& op, const Call& call);
Tensor compute(const op::ArgExtreme& op, const Call& call);
Tensor compute(const op::Cumulate& op, const Call& call);
Tensor compute(const op::Softmax& op, const Call& call);
Tensor compute(const op::Normalize& op, const Call& call);

// selection.cpp
Tensors compute(const op::TopK& op, const Call& call);
Tensor compute(const op::NonZero& op, const Call& call);
Tensors compute(const op::Unique& op, const Call& call);
Tensor compute(const op::NonMaxSuppression& op, const Call& call);

// products.cpp
Tensor compute(const op::MatMul& op, const Call& call);
Tensor compute(const op::Conv& op, const Call& call);
Tensor compute(const op::ConvTranspose& op, const Call& call);
Tensor compute(const op::IntegerConv& op, const Call& call);
Tensor compute(const op::IntegerMatMul& op, const Call& call);
Tensor compute(const op::Pool& op, const Call& call);

// sequences.cpp
Tensor compute(const op::Attention& op, const Call& call);
Tensors compute(const op::Recurrent& op, const Call& call);

// resample.cpp
Tensor compute(const op::Resize& op, const Call& call);
Tensor compute(const op::GridSample& op, const Call& call);
Tensor compute(const op::RoiAlign& op, const Call& call);
Tensor compute(const op::CropAndResize& op, const Call& call);

// mathematics.cpp
Tensor compute(const op::Dft& op, const Call& call);
Tensor compute(const op::Determinant& op, const Call& call);
Tensor compute(const op::Random& op, const Call& call);

}  // namespace strop::reference
