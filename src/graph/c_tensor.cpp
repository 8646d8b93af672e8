#include "graph/c_tensor.h"

#include "base/error.h"
#include "graph/ops.h"

namespace strop {

static_assert(STROP_MOST_AXES == kMostAxes && STROP_BOOL == static_cast<int>(DType::boolean));

strop_tensor to_c_tensor(DType dtype, const Shape& shape, void* data) {
  require(shape.size() <= STROP_MOST_AXES, "a tensor has {} axes, and the most is {}", shape.size(),
          kMostAxes);
  strop_tensor tensor = {.dtype = static_cast<std::int32_t>(dtype),
                         .rank = static_cast<std::int32_t>(shape.size()),
                         .data = data};
  std::ranges::copy(shape, tensor.shape);
  return tensor;
}

strop_tensor to_c_tensor(const Tensor& tensor) {
  return to_c_tensor(tensor.dtype(), tensor.shape(), tensor.data());
}

DType dtype_in(const strop_tensor& tensor) {
  require(tensor.dtype >= 0 && tensor.dtype <= STROP_BOOL, "there is no element type number {}",
          tensor.dtype);
  return static_cast<DType>(tensor.dtype);
}

Shape shape_in(const strop_tensor& tensor) {
  require(tensor.rank >= 0 && tensor.rank <= kMostAxes, "a tensor's rank must be from 0 to {}, not {}",
          kMostAxes, tensor.rank);
  return {tensor.shape, tensor.shape + tensor.rank};
}

Tensor from_c_tensor(const strop_tensor& tensor) {
  Tensor result(dtype_in(tensor), shape_in(tensor), tensor.data);
  require(tensor.data != nullptr || result.size() == 0, "a tensor's data is null");
  require(reinterpret_cast<std::uintptr_t>(tensor.data) % size_of(result.dtype()) == 0,
          "a tensor's data is not aligned for {}", name_of(result.dtype()));
  return result;
}

}  // namespace strop
