#include "engine/result_shelf.h"

#include "base/shape.h"

namespace strop {

Tensor ResultShelf::take(DType dtype, const Shape& shape) {
  // The allocator keeps smaller blocks by itself.
  constexpr std::size_t kLargeResult = 1 << 20;
  if (element_count(shape) * size_of(dtype) < kLargeResult) {
    return {dtype, shape};
  }
  std::unique_ptr<Tensor> memory(slot_->tensor.exchange(nullptr));
  if (memory == nullptr || memory->dtype() != dtype || memory->shape() != shape) {
    memory.reset();
    memory = std::make_unique<Tensor>(dtype, shape);
  }
  const auto put_back = [shelf = std::weak_ptr(slot_)](Tensor* tensor) {
    const std::shared_ptr<Slot> slot = shelf.lock();
    delete (slot != nullptr ? slot->tensor.exchange(tensor) : tensor);
  };
  const std::shared_ptr<Tensor> owner(memory.release(), put_back);
  return {dtype, shape, owner->data(), owner};
}

}  // namespace strop
