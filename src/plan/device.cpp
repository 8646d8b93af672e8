#include "plan/device.h"

namespace strop {

Tensor Accelerator::new_tensor(DType dtype, const Shape& shape, Stream stream) const {
  const std::shared_ptr<std::byte> memory = allocate(element_count(shape) * size_of(dtype), stream);
  return {dtype, shape, memory.get(), memory};
}

Tensor Accelerator::upload(const Tensor& tensor, Stream stream) const {
  Tensor result = new_tensor(tensor.dtype(), tensor.shape(), stream);
  copy(tensor.data(), result.data(), tensor.byte_size(), stream);
  return result;
}

}  // namespace strop
