#include "plan/arena.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <set>
#include <utility>

#include "base/arithmetic.h"
#include "base/memory.h"

namespace strop {
namespace {

void include(Progress& progress, const Progress& other) {
  progress.resize(std::max(progress.size(), other.size()));
  std::transform(other.begin(), other.end(), progress.begin(), progress.begin(), std::ranges::max);
}

/// A stretch of a pool, and when its last users have finished with it.
struct Stretch {
  std::size_t offset = 0;
  std::size_t bytes = 0;
  Progress free_after;

  std::size_t end() const { return offset + bytes; }
};

Stretch joined(Stretch first, const Stretch& second) {
  first.bytes += second.bytes;
  include(first.free_after, second.free_after);
  return first;
}

/// A best-fit allocator over a space that grows at its end.
class FreeList {
 public:
  std::size_t size() const { return size_; }

  Stretch take(std::size_t bytes) {
    const auto best = by_size_.lower_bound({bytes, 0});
    Stretch gap = best != by_size_.end() ? remove(gaps_.find(best->second)) : grow_by_at_most(bytes);
    if (gap.bytes > bytes) {
      add({gap.offset + bytes, gap.bytes - bytes, gap.free_after});
    }
    return {gap.offset, bytes, std::move(gap.free_after)};
  }

  void give_back(Stretch stretch) {
    if (const auto next = gaps_.find(stretch.end()); next != gaps_.end()) {
      stretch = joined(std::move(stretch), remove(next));
    }
    if (const auto previous = gap_ending_at(stretch.offset); previous != gaps_.end()) {
      stretch = joined(remove(previous), stretch);
    }
    add(std::move(stretch));
  }

 private:
  using Gaps = std::map<std::size_t, Stretch>;

  void add(Stretch gap) {
    by_size_.emplace(gap.bytes, gap.offset);
    gaps_.emplace(gap.offset, std::move(gap));
  }

  Stretch remove(Gaps::iterator gap) {
    by_size_.erase({gap->second.bytes, gap->first});
    return std::move(gaps_.extract(gap).mapped());
  }

  Gaps::iterator gap_ending_at(std::size_t offset) {
    const auto next = gaps_.lower_bound(offset);
    return next != gaps_.begin() && std::prev(next)->second.end() == offset ? std::prev(next) : gaps_.end();
  }

  /// A stretch of `bytes` at the end of the space, which takes in the gap that was there.
  Stretch grow_by_at_most(std::size_t bytes) {
    const auto last = gap_ending_at(size_);
    Stretch stretch = last != gaps_.end() ? remove(last) : Stretch{size_, 0, {}};
    stretch.bytes = bytes;
    size_ = stretch.end();
    return stretch;
  }

  Gaps gaps_;                                              ///< by offset
  std::set<std::pair<std::size_t, std::size_t>> by_size_;  ///< the size and offset of each gap
  std::size_t size_ = 0;
};

/// Space passes only between buffers of one pool. A cache line that changes cores is slow to write, so each
/// lane has a pool of its own. Layers on several lanes split their results evenly, so buffers of one size
/// split alike; `by_size` gives each such size a pool.
class ArenaPlanner {
 public:
  ArenaPlanner(const std::vector<Buffer>& buffers, int lanes, bool by_size)
      : buffers_(buffers), lanes_(lanes), by_size_(by_size), tenants_(buffers.size()) {}

  Arena run(const std::vector<BufferUse>& layers) {
    for (int layer = 0; layer < std::ssize(layers); ++layer) {
      for_each_buffer(layers[layer], [&](int buffer) { tenants_[buffer].last_use = layer; });
    }
    Arena arena;
    for (int layer = 0; layer < std::ssize(layers); ++layer) {
      arena.prerequisites.push_back(admit(layers[layer]));
      finish(layers[layer], layer);
    }
    std::map<const FreeList*, std::size_t> starts = {{nullptr, 0}};
    for (const auto& [key, pool] : pools_) {
      starts[&pool] = std::exchange(arena.bytes, arena.bytes + pool.size());
    }
    for (const Tenant& tenant : tenants_) {
      arena.offsets.push_back(starts.at(tenant.pool) + tenant.home.offset);
    }
    return arena;
  }

 private:
  struct Tenant {
    int last_use = -1;
    FreeList* pool = nullptr;
    Stretch home;
    Progress written_after;
    Progress used_until;
  };

  template <class Visit>
  static void for_each_buffer(const BufferUse& use, const Visit& visit) {
    std::ranges::for_each(use.reads, visit);
    std::ranges::for_each(use.writes, visit);
  }

  /// Finds room for what the layer writes, and gives its prerequisites.
  Progress admit(const BufferUse& use) {
    Progress prerequisites(lanes_);
    for (const int buffer : use.reads) {
      include(prerequisites, tenants_[buffer].written_after);
    }
    for (const int buffer : use.writes) {
      Tenant& tenant = tenants_[buffer];
      if (buffers_[buffer].kind == Buffer::Kind::temporary && tenant.pool == nullptr) {
        const std::size_t bytes = round_up(std::max<std::size_t>(buffers_[buffer].bytes, 1), kCacheLine);
        const bool shared = use.lane_count > 1;
        tenant.pool = &pools_[{shared ? -1 : use.first_lane, shared && by_size_ ? bytes : 0}];
        tenant.home = tenant.pool->take(bytes);
      }
      include(prerequisites, tenant.home.free_after);
    }
    return prerequisites;
  }

  void finish(const BufferUse& use, int layer) {
    Progress done(lanes_);
    std::fill_n(done.begin() + use.first_lane, use.lane_count, layer + 1);
    for (const int buffer : use.writes) {
      include(tenants_[buffer].written_after, done);
    }
    for_each_buffer(use, [&](int buffer) {
      Tenant& tenant = tenants_[buffer];
      include(tenant.used_until, done);
      if (tenant.pool != nullptr && tenant.last_use == layer) {
        tenant.last_use = -1;
        tenant.pool->give_back({tenant.home.offset, tenant.home.bytes, tenant.used_until});
      }
    });
  }

  const std::vector<Buffer>& buffers_;
  int lanes_;
  bool by_size_;
  std::vector<Tenant> tenants_;
  std::map<std::pair<int, std::size_t>, FreeList> pools_;
};

}  // namespace

Arena plan_arena(const std::vector<Buffer>& buffers, const std::vector<BufferUse>& layers, int lanes) {
  Arena compact = ArenaPlanner(buffers, lanes, false).run(layers);
  if (lanes == 1) {
    return compact;
  }
  // The roomier arena wins as long as it stays within a typical last-level cache.
  constexpr std::size_t kMostExtraBytes = 12 << 20;
  Arena roomy = ArenaPlanner(buffers, lanes, true).run(layers);
  return roomy.bytes <= compact.bytes + kMostExtraBytes ? std::move(roomy) : std::move(compact);
}

}  // namespace strop
