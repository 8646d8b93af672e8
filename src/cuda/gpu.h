#pragma once

#include <memory>
#include <string>
#include <type_traits>

#include "cuda/chip.h"
#include "cuda/driver.h"
#include "plan/device.h"

namespace strop::cuda {

/// A handle of the driver's, which the last copy destroys.
template <class Handle>
using Shared = std::shared_ptr<std::remove_pointer_t<Handle>>;

/// One GPU, in the context that it shares with the CUDA runtime, and so with PyTorch and the like. It must
/// outlive all that it makes.
class Gpu final : public Accelerator {
 public:
  /// Makes the GPU's context the thread's own for a while. Calls of the driver need that.
  class Scope {
   public:
    explicit Scope(const Gpu& gpu);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();
  };

  /// Fails, with the remedy, if the driver or the GPU is missing or too old.
  explicit Gpu(int ordinal);

  const std::string& name() const { return name_; }
  const Chip& chip() const { return chip_; }

  int ordinal() const override { return ordinal_; }
  std::shared_ptr<std::byte> allocate(std::size_t bytes, Stream stream) const override;
  void copy(const std::byte* from, std::byte* to, std::size_t bytes, Stream stream) const override;
  void wait(Stream stream) const override;
  double time(const std::function<void(Stream)>& enqueue) const override;

  // These need a Scope.

  /// Freeing it waits for the GPU.
  std::shared_ptr<std::byte> allocate(std::size_t bytes) const;
  /// On the host, where kernels reach it at the same address.
  std::shared_ptr<std::byte> allocate_pinned(std::size_t bytes) const;
  Shared<CUstream> new_stream() const;
  Shared<CUevent> new_event(unsigned flags = CU_EVENT_DEFAULT) const;

  /// Takes charge of a handle. A failure to destroy it has nobody to go to, and is usual as a process ends.
  template <class Object, class Destroy>
  std::shared_ptr<Object> own(Object* handle, Destroy destroy) const {
    return std::shared_ptr<Object>(handle, [context = context_, destroy](Object* object) {
      if (STROP_IMPORT(driver(), cuCtxPushCurrent)(context) == CUDA_SUCCESS) {
        destroy(object);
        STROP_IMPORT(driver(), cuCtxPopCurrent)(nullptr);
      }
    });
  }

 private:
  void check_allocation(CUresult result, std::size_t bytes) const;

  int ordinal_;
  std::string name_;
  Chip chip_;
  CUcontext context_ = nullptr;
  CUmemoryPool pool_ = nullptr;  ///< for the results of runs on streams
};

/// Both events have happened.
double seconds_between(CUevent first, CUevent second);

}  // namespace strop::cuda
