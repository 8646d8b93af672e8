#include "plan/weight_store.h"

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/memory.h"
#include "strop/cancel.h"

namespace strop {
namespace {

/// Weights are laid end to end in slabs of whole huge pages, so that small ones get huge pages too.
constexpr std::size_t kSlabBytes = 2 << 20;

}  // namespace

Bytes WeightStore::obtain(const std::string& key, std::size_t size,
                          const std::function<void(std::byte*)>& pack) {
  if (const auto found = packed.find(key); found != packed.end()) {
    require(found->second.span.size() == size, "the stored weights '{}' have {} bytes, not {}", key,
            found->second.span.size(), size);
    return found->second;
  }
  CancelScope::check();
  const std::size_t space = round_up(size, kCacheLine);
  if (space > unused_.size()) {
    const std::size_t slab_bytes = round_up(space, kSlabBytes);
    slab_ = allocate(slab_bytes);
    unused_ = {slab_.get(), slab_bytes};
  }
  const std::span<std::byte> bytes = unused_.first(size);
  pack(bytes.data());
  unused_ = unused_.subspan(space);
  return packed[key] = {bytes, slab_};
}

std::size_t WeightStore::packed_bytes(const std::string& prefix) const {
  std::size_t bytes = 0;
  for (auto entry = packed.lower_bound(prefix); entry != packed.end() && entry->first.starts_with(prefix);
       ++entry) {
    bytes += entry->second.span.size();
  }
  return bytes;
}

}  // namespace strop
