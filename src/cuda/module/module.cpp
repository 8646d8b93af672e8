#include "cuda/module/module.h"

#include <map>
#include <mutex>

#include "cuda/backend.h"
#include "engine/version.h"

const char* strop_cuda_build() {
  static const std::string build(strop::build_id());
  return build.c_str();
}

const strop::Device* strop_cuda_device(int ordinal, const strop::Device* host) {
  static std::mutex mutex;
  // Never destroyed, since engines in static variables may outlast it.
  static auto& devices = *new std::map<int, strop::cuda::GpuDevice>();
  const std::lock_guard lock(mutex);
  return &devices.try_emplace(ordinal, ordinal, *host).first->second;
}
