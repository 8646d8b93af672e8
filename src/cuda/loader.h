#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "cuda/compiler.h"
#include "cuda/gpu.h"
#include "cuda/outline.h"

namespace strop::cuda {

/// A compiled kernel on a GPU.
struct Kernel {
  Shared<CUmodule> module;
  CUfunction function = nullptr;
  std::string code;
};

/// An outline whose kernels and constants are on the GPU, and which no longer refers to its graph.
struct LoadedOutline {
  Outline outline;
  std::vector<std::shared_ptr<const Kernel>> kernels;  ///< by step
  std::vector<std::shared_ptr<std::byte>> constants;   ///< by memory
};

/// What the engines of one GPU share. Any thread may use it.
class Inventory {
 public:
  /// Null if absent.
  std::shared_ptr<const Kernel> kernel(const std::string& key);
  void add_kernel(const std::string& key, std::shared_ptr<const Kernel> kernel);

  /// The one copy of the tensor on the GPU.
  std::shared_ptr<std::byte> constant(const Gpu& gpu, const Tensor& tensor);

 private:
  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<const Kernel>> kernels_;
  /// A copy keeps its original alive, so no other tensor can come to have that address.
  std::map<std::pair<const std::byte*, std::size_t>, std::weak_ptr<std::byte>> constants_;
  std::size_t constants_after_sweep_ = 0;
};

/// Brings outlines to a GPU, during the making of one plan and within a Scope.
class Loader {
 public:
  Loader(const Gpu& gpu, Inventory& inventory, WeightStore& store, const CodeTarget& target, int threads)
      : gpu_(gpu), inventory_(inventory), store_(store), target_(target), compiler_(target, threads) {}

  const Gpu& gpu() const { return gpu_; }

  /// Starts to compile those of the steps' kernels that are neither loaded nor stored.
  void anticipate(const std::vector<Step>& steps);

  /// With `stores_code`, the kernels go into the weight store, and so into engine files.
  LoadedOutline load(Outline outline, bool stores_code);

  /// Takes out of the store the weights that this loader packed, unless the outline has them.
  void drop_weights_unused_by(const Outline& outline);

 private:
  std::shared_ptr<const Kernel> kernel_of(const KernelCall& call, bool stores_code);
  std::shared_ptr<std::byte> constant_of(const Memory& memory);

  const Gpu& gpu_;
  Inventory& inventory_;
  WeightStore& store_;
  CodeTarget target_;
  BackgroundCompiler compiler_;
  std::map<std::string, std::shared_ptr<std::byte>> newly_packed_;
};

}  // namespace strop::cuda
