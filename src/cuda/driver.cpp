#include "cuda/driver.h"

namespace strop::cuda {

const SharedLibrary& driver() {
  static const SharedLibrary library =
      with_context("no NVIDIA driver is installed", [] { return SharedLibrary("libcuda.so.1"); });
  return library;
}

void check(CUresult result, const char* function) {
  if (result == CUDA_SUCCESS) {
    return;
  }
  const char* reason = nullptr;
  const bool is_known = STROP_IMPORT(driver(), cuGetErrorString)(result, &reason) == CUDA_SUCCESS;
  fail("{} failed: {} (CUDA error {})", function, is_known ? reason : "no reason is given",
       static_cast<int>(result));
}

}  // namespace strop::cuda
