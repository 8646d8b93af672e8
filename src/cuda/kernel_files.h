#pragma once

#include <span>

namespace strop::cuda {

struct KernelFile {
  const char* name;
  const char* text;
};

/// The files of cuda/kernels, as the build found them.
std::span<const KernelFile> kernel_files();

}  // namespace strop::cuda
