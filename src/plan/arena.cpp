#include "plan/arena.h"

#include <algorithm>
#include <iterator>
#include <map>

#include "base/arithmetic.h"
#include "base/memory.h"

namespace strop {
namespace {

/// A stretch of the arena, which is free once the first `free_after` steps have finished.
struct Stretch {
  std::size_t offset = 0;
  std::size_t bytes = 0;
  int free_after = 0;
};

/// A best-fit allocator over a space that grows at its end.
class FreeList {
 public:
  std::size_t size() const { return size_; }

  Stretch take(std::size_t bytes) {
    auto best = gaps_.end();
    for (auto gap = gaps_.begin(); gap != gaps_.end(); ++gap) {
      if (gap->second.bytes >= bytes && (best == gaps_.end() || gap->second.bytes < best->second.bytes)) {
        best = gap;
      }
    }
    if (best == gaps_.end()) {
      best = grow_last_gap_to(bytes);
    }
    const Stretch gap = best->second;
    gaps_.erase(best);
    if (gap.bytes > bytes) {
      gaps_[gap.offset + bytes] = {gap.offset + bytes, gap.bytes - bytes, gap.free_after};
    }
    return {gap.offset, bytes, gap.free_after};
  }

  void give_back(const Stretch& stretch) {
    const auto gap = gaps_.emplace(stretch.offset, stretch).first;
    merge_with_next(gap);
    if (gap != gaps_.begin()) {
      merge_with_next(std::prev(gap));
    }
  }

 private:
  using Gaps = std::map<std::size_t, Stretch>;

  Gaps::iterator grow_last_gap_to(std::size_t bytes) {
    if (gaps_.empty() || gaps_.rbegin()->first + gaps_.rbegin()->second.bytes != size_) {
      gaps_[size_] = {size_, 0, 0};
    }
    const auto last = std::prev(gaps_.end());
    last->second.bytes = bytes;
    size_ = last->first + bytes;
    return last;
  }

  void merge_with_next(Gaps::iterator gap) {
    const auto next = std::next(gap);
    if (next != gaps_.end() && gap->first + gap->second.bytes == next->first) {
      gap->second.bytes += next->second.bytes;
      gap->second.free_after = std::max(gap->second.free_after, next->second.free_after);
      gaps_.erase(next);
    }
  }

  Gaps gaps_;
  std::size_t size_ = 0;
};

}  // namespace

Arena plan_arena(const std::vector<Buffer>& buffers, const std::vector<BufferUse>& steps) {
  const auto for_each_buffer = [](const BufferUse& step, const auto& visit) {
    std::ranges::for_each(step.reads, visit);
    std::ranges::for_each(step.writes, visit);
  };
  std::vector<int> last_use(buffers.size(), -1);
  for (int step = 0; step < std::ssize(steps); ++step) {
    for_each_buffer(steps[step], [&](int buffer) { last_use[buffer] = step; });
  }

  Arena arena = {0, std::vector<std::size_t>(buffers.size()), {}};
  FreeList free_list;
  std::vector<Stretch> homes(buffers.size());
  std::vector<int> written_after(buffers.size());
  for (int step = 0; step < std::ssize(steps); ++step) {
    int prerequisites = 0;
    for (const int buffer : steps[step].reads) {
      prerequisites = std::max(prerequisites, written_after[buffer]);
    }
    for (const int buffer : steps[step].writes) {
      if (buffers[buffer].kind == Buffer::Kind::temporary && homes[buffer].bytes == 0) {
        homes[buffer] = free_list.take(round_up(std::max<std::size_t>(buffers[buffer].bytes, 1), kCacheLine));
        arena.offsets[buffer] = homes[buffer].offset;
      }
      prerequisites = std::max(prerequisites, homes[buffer].free_after);
      written_after[buffer] = step + 1;
    }
    arena.prerequisites.push_back(prerequisites);
    for_each_buffer(steps[step], [&](int buffer) {
      if (last_use[buffer] == step && homes[buffer].bytes > 0) {
        free_list.give_back({homes[buffer].offset, homes[buffer].bytes, step + 1});
        homes[buffer].bytes = 0;
      }
    });
  }
  arena.bytes = free_list.size();
  return arena;
}

}  // namespace strop
