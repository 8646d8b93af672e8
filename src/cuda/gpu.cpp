#include "cuda/gpu.h"

#include <algorithm>
#include <array>

#include "base/units.h"

namespace strop::cuda {
namespace {

CUdevice open_device(int ordinal) {
  int version = 0;
  STROP_DRIVER(cuDriverGetVersion, &version);
  require(version / 1000 >= CUDA_VERSION / 1000,
          "the NVIDIA driver serves CUDA {}.{}, but this build of Strop needs {}; update the driver",
          version / 1000, version % 1000 / 10, CUDA_VERSION / 1000);
  const CUresult started = STROP_IMPORT(driver(), cuInit)(0);
  require(started != CUDA_ERROR_NO_DEVICE,
          "the NVIDIA driver finds no GPU; check CUDA_VISIBLE_DEVICES if it is set");
  check(started, "cuInit");
  int count = 0;
  STROP_DRIVER(cuDeviceGetCount, &count);
  require(ordinal < count, "there is no GPU {}; they are numbered from 0, and this machine has {}", ordinal,
          count);
  CUdevice device = 0;
  STROP_DRIVER(cuDeviceGet, &device, ordinal);
  return device;
}

Chip chip_of(CUdevice device) {
  const auto attribute = [&](CUdevice_attribute which) {
    int value = 0;
    STROP_DRIVER(cuDeviceGetAttribute, &value, which, device);
    return value;
  };
  // Memory moves data twice in each cycle, and reaches about nine tenths of that.
  const double transfers = 2 * 0.9 * 1e3 * attribute(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE);
  return {.architecture = 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                          attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
          .multiprocessors = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
          .shared_bytes =
              static_cast<std::size_t>(attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)),
          .cache_bytes = static_cast<std::size_t>(attribute(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE)),
          .cycles_per_second = 1e3 * attribute(CU_DEVICE_ATTRIBUTE_CLOCK_RATE),
          .bytes_per_second = transfers * attribute(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH) / 8};
}

std::byte* as_address(CUdeviceptr pointer) {
  return reinterpret_cast<std::byte*>(pointer);  // NOLINT(performance-no-int-to-ptr): the driver's type
}

}  // namespace

Gpu::Scope::Scope(const Gpu& gpu) {
  STROP_DRIVER(cuCtxPushCurrent, gpu.context_);
}

Gpu::Scope::~Scope() {
  STROP_IMPORT(driver(), cuCtxPopCurrent)(nullptr);  // which cannot fail after a push
}

Gpu::Gpu(int ordinal) : ordinal_(ordinal) {
  const CUdevice device = open_device(ordinal);
  std::array<char, 256> name = {};
  STROP_DRIVER(cuDeviceGetName, name.data(), name.size(), device);
  chip_ = chip_of(device);
  name_ = fmt::format("{} (sm_{})", name.data(), chip_.architecture);
  require(chip_.architecture >= kTuring, "{} is too old; Strop needs sm_{} or later", name_, kTuring);
  STROP_DRIVER(cuDevicePrimaryCtxRetain, &context_, device);

  const Scope scope(*this);
  const CUmemPoolProps properties = {.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                                     .location = {CU_MEM_LOCATION_TYPE_DEVICE, ordinal}};
  STROP_DRIVER(cuMemPoolCreate, &pool_, &properties);
  cuuint64_t kept_bytes = 256 << 20;
  STROP_DRIVER(cuMemPoolSetAttribute, pool_, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &kept_bytes);
}

void Gpu::check_allocation(CUresult result, std::size_t bytes) const {
  if (result == CUDA_ERROR_OUT_OF_MEMORY) {
    std::size_t free = 0;
    std::size_t total = 0;
    STROP_DRIVER(cuMemGetInfo, &free, &total);
    fail(
        "{} is out of memory: {} are needed, and {} of {} are free; try a smaller batch or a lower precision",
        name_, format_bytes(bytes), format_bytes(free), format_bytes(total));
  }
  check(result, "allocating memory");
}

std::shared_ptr<std::byte> Gpu::allocate(std::size_t bytes) const {
  CUdeviceptr memory = 0;
  check_allocation(STROP_IMPORT(driver(), cuMemAlloc)(&memory, std::max<std::size_t>(bytes, 1)), bytes);
  return own(as_address(memory), [](std::byte* block) {
    STROP_IMPORT(driver(), cuMemFree)(device_pointer(block));
  });
}

std::shared_ptr<std::byte> Gpu::allocate(std::size_t bytes, Stream stream) const {
  const Scope scope(*this);
  CUdeviceptr memory = 0;
  const std::size_t size = std::max<std::size_t>(bytes, 1);
  check_allocation(STROP_IMPORT(driver(), cuMemAllocFromPoolAsync)(&memory, size, pool_, stream), bytes);
  return own(as_address(memory), [stream](std::byte* block) {
    STROP_IMPORT(driver(), cuMemFreeAsync)(device_pointer(block), stream);
  });
}

std::shared_ptr<std::byte> Gpu::allocate_pinned(std::size_t bytes) const {
  void* memory = nullptr;
  STROP_DRIVER(cuMemHostAlloc, &memory, std::max<std::size_t>(bytes, 1), CU_MEMHOSTALLOC_DEVICEMAP);
  return own(static_cast<std::byte*>(memory), STROP_IMPORT(driver(), cuMemFreeHost));
}

Shared<CUstream> Gpu::new_stream() const {
  CUstream stream = nullptr;
  STROP_DRIVER(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
  return own(stream, STROP_IMPORT(driver(), cuStreamDestroy));
}

Shared<CUevent> Gpu::new_event(unsigned flags) const {
  CUevent event = nullptr;
  STROP_DRIVER(cuEventCreate, &event, flags);
  return own(event, STROP_IMPORT(driver(), cuEventDestroy));
}

void Gpu::copy(const std::byte* from, std::byte* to, std::size_t bytes, Stream stream) const {
  const Scope scope(*this);
  if (bytes > 0) {
    STROP_DRIVER(cuMemcpyAsync, device_pointer(to), device_pointer(from), bytes, stream);
  }
  wait(stream);
}

void Gpu::wait(Stream stream) const {
  const Scope scope(*this);
  STROP_DRIVER(cuStreamSynchronize, stream);
}

double Gpu::time(const std::function<void(Stream)>& enqueue) const {
  const Scope scope(*this);
  const Shared<CUevent> begin = new_event();
  const Shared<CUevent> end = new_event();
  STROP_DRIVER(cuEventRecord, begin.get(), CU_STREAM_PER_THREAD);
  enqueue(CU_STREAM_PER_THREAD);
  STROP_DRIVER(cuEventRecord, end.get(), CU_STREAM_PER_THREAD);
  STROP_DRIVER(cuEventSynchronize, end.get());
  return seconds_between(begin.get(), end.get());
}

double seconds_between(CUevent first, CUevent second) {
  float milliseconds = 0;
  STROP_DRIVER(cuEventElapsedTime, &milliseconds, first, second);
  return milliseconds / 1e3;
}

}  // namespace strop::cuda
