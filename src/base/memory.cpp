#include "base/memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>

#include "base/error.h"

namespace strop {

std::shared_ptr<std::byte> allocate(std::size_t bytes) {
  constexpr std::size_t kHugePage = std::size_t{2} << 20;

  const bool huge = bytes >= kHugePage;
  void* memory = nullptr;
  const int error = posix_memalign(&memory, huge ? kHugePage : kCacheLine, std::max(bytes, kCacheLine));
  require(error == 0, "out of memory: cannot allocate {} bytes", bytes);
  if (huge) {
    madvise(memory, bytes, MADV_HUGEPAGE);  // only advice, so a refusal does not matter
  }
  return {static_cast<std::byte*>(memory), [](std::byte* block) { std::free(block); }};
}

}  // namespace strop
