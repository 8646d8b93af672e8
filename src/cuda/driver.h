#pragma once

// CUDA's libraries are opened on first use, so that the module loads, and can say what is missing, anywhere.

#include <cuda.h>

#include "base/error.h"
#include "base/shared_library.h"

/// A pointer to a function that a header declares and `library` defines. Headers rename many functions with
/// macros, so its name is taken after they have had their say.
#define STROP_IMPORT(library, function)                                                              \
  [] {                                                                                               \
    static auto* const found = (library).template find<decltype(function)>(STROP_TEXT_OF(function)); \
    return found;                                                                                    \
  }()
#define STROP_TEXT_OF(function) #function

/// Calls a function of the driver, and fails if it does.
#define STROP_DRIVER(function, ...) \
  ::strop::cuda::check(STROP_IMPORT(::strop::cuda::driver(), function)(__VA_ARGS__), #function)

namespace strop::cuda {

const SharedLibrary& driver();

void check(CUresult result, const char* function);

inline CUdeviceptr device_pointer(const void* address) {
  return reinterpret_cast<CUdeviceptr>(address);
}

}  // namespace strop::cuda
