#include "base/memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>

#include "base/error.h"
#include "base/system.h"
#include "base/units.h"
#include "strop/memory.h"

namespace strop {
namespace {

constexpr std::size_t kHugePage = std::size_t{2} << 20;

/// What a block costs beyond its bytes: its alignment, its count of owners, and the Tensor that holds it.
constexpr std::size_t kBlockOverhead = 256;

std::atomic<std::size_t> reserved_bytes = 0;

std::atomic<std::size_t>& current_limit() {
  // The last tenth is for what is not counted: code, stacks, and the program that Strop is a part of.
  static std::atomic<std::size_t> limit =
      megabytes_in_environment("STROP_MEMORY_MB").value_or(usable_memory() / 10 * 9);
  return limit;
}

struct ReleaseBlock {
  Reservation reservation;

  void operator()(std::byte* block) const { std::free(block); }
};

}  // namespace

std::size_t memory_limit() {
  return current_limit().load(std::memory_order_relaxed);
}

void set_memory_limit(std::size_t bytes) {
  current_limit().store(bytes, std::memory_order_relaxed);
}

std::size_t memory_in_use() {
  return reserved_bytes.load(std::memory_order_relaxed);
}

Reservation::~Reservation() {
  if (bytes_ > 0) {
    reserved_bytes.fetch_sub(bytes_, std::memory_order_relaxed);
  }
}

void Reservation::grow(std::size_t bytes) {
  const std::size_t limit = memory_limit();
  std::size_t used = memory_in_use();
  do {
    if (used > limit || bytes > limit - used) {
      fail("out of memory: {} more are needed, and {} are in use of a limit of {}; STROP_MEMORY_MB sets it",
           format_bytes(bytes), format_bytes(used), format_bytes(limit));
    }
  } while (!reserved_bytes.compare_exchange_weak(used, used + bytes, std::memory_order_relaxed));
  bytes_ += bytes;
}

std::shared_ptr<std::byte> allocate(std::size_t bytes) {
  ReleaseBlock release = {Reservation(std::max(bytes, bytes + kBlockOverhead))};
  const bool huge = bytes >= kHugePage;
  void* memory = nullptr;
  const int error = posix_memalign(&memory, huge ? kHugePage : kCacheLine, std::max(bytes, kCacheLine));
  require(error == 0, "out of memory: cannot allocate {} bytes", bytes);
  if (huge) {
    madvise(memory, bytes, MADV_HUGEPAGE);  // only advice, so a refusal does not matter
  }
  return {static_cast<std::byte*>(memory), std::move(release)};
}

}  // namespace strop
