#pragma once

// What the tactics of NVIDIA's libraries share.

#include <map>
#include <mutex>

#include "cuda/driver.h"
#include "cuda/tactics/product.h"

namespace strop::cuda {

/// The scratch memory that a library gets.
inline constexpr std::size_t kForeignWorkspace = std::size_t{32} << 20;

/// A library's product, given the addresses of the left side (dense, with padded channels), the packed
/// weights, the dense result in the same type, and the workspace.
using ForeignProduct = decltype(LibraryCall::enqueue);

/// The problem as a product that a library could take, if it is large enough to repay loading one.
std::optional<Product> foreign_product_of(const Problem& problem);

/// The library's call, between kernels that prepare its input and apply the epilogue.
Offer foreign_offer(std::string name, const Product& product, ForeignProduct multiply);

/// Calls `use` with a library's handle for the current context, which `create` makes once. Calls take turns.
template <class Create, class Use>
void with_handle(const Create& create, const Use& use) {
  static std::mutex mutex;
  static std::map<CUcontext, decltype(create())> handles;
  CUcontext context = nullptr;
  STROP_DRIVER(cuCtxGetCurrent, &context);
  const std::lock_guard lock(mutex);
  if (!handles.contains(context)) {
    handles.emplace(context, create());
  }
  use(handles.at(context));
}

/// A library's descriptor, which `destroy` frees.
template <class Object, class Status>
auto owned(Object* object, Status (*destroy)(Object*)) {
  return std::unique_ptr<Object, Status (*)(Object*)>(object, destroy);
}

}  // namespace strop::cuda
