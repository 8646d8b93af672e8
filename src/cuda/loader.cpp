#include "cuda/loader.h"

#include <algorithm>
#include <cstring>

#include "base/convert.h"

namespace strop::cuda {
namespace {

std::string store_key_of(const std::string& code_key) {
  return "kernel " + code_key;
}

std::shared_ptr<const Kernel> load_kernel(const Gpu& gpu, std::string code, std::size_t shared_bytes) {
  CUmodule module = nullptr;
  STROP_DRIVER(cuModuleLoadData, &module, code.c_str());
  Kernel kernel = {.module = gpu.own(module, STROP_IMPORT(driver(), cuModuleUnload)),
                   .code = std::move(code)};
  STROP_DRIVER(cuModuleGetFunction, &kernel.function, module, "run");
  STROP_DRIVER(cuFuncSetAttribute, kernel.function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
               shared_bytes);
  // A multiprocessor must drain before it divides its memory in another way, so all kernels ask for the same.
  STROP_DRIVER(cuFuncSetAttribute, kernel.function, CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT,
               CU_SHAREDMEM_CARVEOUT_MAX_SHARED);
  return std::make_shared<const Kernel>(std::move(kernel));
}

}  // namespace

std::shared_ptr<const Kernel> Inventory::kernel(const std::string& key) {
  const std::lock_guard lock(mutex_);
  const auto found = kernels_.find(key);
  return found != kernels_.end() ? found->second : nullptr;
}

void Inventory::add_kernel(const std::string& key, std::shared_ptr<const Kernel> kernel) {
  // Idle kernels stay for a while, since the guard and the tuner come back for them.
  constexpr std::size_t kSweepInterval = 2048;
  const std::lock_guard lock(mutex_);
  kernels_[key] = std::move(kernel);
  if (kernels_.size() % kSweepInterval == 0) {
    std::erase_if(kernels_, [](const auto& entry) { return entry.second.use_count() == 1; });
  }
}

std::shared_ptr<std::byte> Inventory::constant(const Gpu& gpu, const Tensor& tensor) {
  const std::lock_guard lock(mutex_);
  if (constants_.size() > 2 * constants_after_sweep_) {
    std::erase_if(constants_, [](const auto& entry) { return entry.second.expired(); });
    constants_after_sweep_ = constants_.size();
  }
  std::weak_ptr<std::byte>& known = constants_[{tensor.data(), tensor.byte_size()}];
  if (std::shared_ptr<std::byte> copy = known.lock()) {
    return copy;
  }
  const auto both = std::make_shared<std::pair<Tensor, std::shared_ptr<std::byte>>>(
      tensor, gpu.allocate(tensor.byte_size()));
  std::shared_ptr<std::byte> copy(both, both->second.get());
  gpu.copy(tensor.data(), copy.get(), tensor.byte_size(), CU_STREAM_PER_THREAD);
  known = copy;
  return copy;
}

void Loader::anticipate(const std::vector<Step>& steps) {
  for (const Step& step : steps) {
    if (const auto* call = std::get_if<KernelCall>(&step.call)) {
      const std::string key = code_key(call->source, target_);
      if (!inventory_.kernel(key) && !store_.packed.contains(store_key_of(key))) {
        compiler_.request(call->source);
      }
    }
  }
}

LoadedOutline Loader::load(Outline outline, bool stores_code) {
  anticipate(outline.steps);
  LoadedOutline loaded = {.constants = std::vector<std::shared_ptr<std::byte>>(outline.memories.size())};
  for (const Step& step : outline.steps) {
    for (const Address& address : step.addresses) {
      const Memory& memory = outline.memories[address.memory];
      if (memory.kind == Memory::Kind::constant) {
        loaded.constants[address.memory] = constant_of(memory);
      }
    }
  }
  for (Step& step : outline.steps) {
    auto* const call = std::get_if<KernelCall>(&step.call);
    loaded.kernels.push_back(call != nullptr ? kernel_of(*call, stores_code) : nullptr);
  }
  for (Memory& memory : outline.memories) {
    memory.constant = {};
    memory.pack = nullptr;
  }
  loaded.outline = std::move(outline);
  return loaded;
}

void Loader::drop_weights_unused_by(const Outline& outline) {
  for (const Memory& memory : outline.memories) {
    newly_packed_.erase(memory.key);
  }
  for (const auto& [key, copy] : newly_packed_) {
    store_.packed.erase(key);
  }
  newly_packed_.clear();
}

std::shared_ptr<const Kernel> Loader::kernel_of(const KernelCall& call, bool stores_code) {
  const std::string key = code_key(call.source, target_);
  std::shared_ptr<const Kernel> kernel = inventory_.kernel(key);
  if (!kernel) {
    const auto stored = store_.packed.find(store_key_of(key));
    const bool is_stored = stored != store_.packed.end();
    kernel =
        load_kernel(gpu_, is_stored ? std::string(stored->second.text()) : compiler_.code_of(call.source),
                    call.shared_bytes);
    inventory_.add_kernel(key, kernel);
  }
  if (stores_code && !store_.packed.contains(store_key_of(key))) {
    const std::string& code = kernel->code;
    store_.obtain(store_key_of(key), code.size(),
                  [&](std::byte* to) { std::memcpy(to, code.data(), code.size()); });
  }
  return kernel;
}

std::shared_ptr<std::byte> Loader::constant_of(const Memory& memory) {
  if (memory.key.empty()) {
    return inventory_.constant(gpu_, memory.constant);
  }
  const bool is_new = !store_.packed.contains(memory.key);
  const Bytes packed = store_.obtain(memory.key, memory.bytes, memory.pack);
  const Tensor bytes = tensor_from_bytes(DType::u8, {std::ssize(packed.span)}, packed.span, packed.owner);
  std::shared_ptr<std::byte> copy = inventory_.constant(gpu_, bytes);
  if (is_new) {
    newly_packed_[memory.key] = copy;
  }
  return copy;
}

}  // namespace strop::cuda
