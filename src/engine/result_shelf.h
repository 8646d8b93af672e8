#pragma once

#include <atomic>
#include <memory>

#include "strop/tensor.h"

namespace strop {

/// Makes the tensors of one output. A large one comes back here when its owner lets go, from any thread, for
/// the next run to use: fresh memory of that size would cost a page fault, and a page of zeros, at every
/// turn.
class ResultShelf {
 public:
  Tensor take(DType dtype, const Shape& shape);

 private:
  struct Slot {
    std::atomic<Tensor*> tensor = nullptr;

    ~Slot() { delete tensor.load(); }
  };

  std::shared_ptr<Slot> slot_ = std::make_shared<Slot>();
};

}  // namespace strop
