#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>

#include "plan/layout.h"

namespace strop::cpu {

/// The half-open interval [begin, end).
struct Range {
  std::int64_t begin = 0;
  std::int64_t end = 0;

  std::int64_t size() const { return end - begin; }
  bool empty() const { return end <= begin; }

  /// Piece `index` of `count` nearly equal ones.
  Range piece(std::int64_t index, std::int64_t count) const {
    return {begin + size() * index / count, begin + size() * (index + 1) / count};
  }
};

inline Range shifted(Range range, std::int64_t distance) {
  return {range.begin + distance, range.end + distance};
}

inline Range intersection(Range a, Range b) {
  const std::int64_t begin = std::max(a.begin, b.begin);
  return {begin, std::max(begin, std::min(a.end, b.end))};
}

/// Cuts a range at the multiples of `period`, and calls `visit(which period, the part within it)`.
template <class Visit>
void for_each_period(Range range, std::int64_t period, const Visit& visit) {
  for (std::int64_t index = range.begin < period ? 0 : range.begin / period; index * period < range.end;
       ++index) {
    visit(index, intersection({range.begin - index * period, range.end - index * period}, {0, period}));
  }
}

/// The memory that a running task may touch.
struct Frame {
  /// The address of each buffer. They are integers because a buffer of which only a band exists starts
  /// outside any allocation.
  std::uintptr_t* buffers = nullptr;
  /// This worker's own, aligned to a cache line, with nothing kept from task to task.
  std::byte* scratch = nullptr;

  /// The first element of a tensor.
  template <class T = float>
  T* at(const Layout& layout) const {
    return at<T>(layout.buffer, layout.offset);
  }

  template <class T = float>
  T* at(int buffer, std::int64_t element) const {
    return reinterpret_cast<T*>(buffers[buffer] + element * sizeof(T));  // NOLINT(performance-no-int-to-ptr)
  }
};

/// How a layer computes some rows of its output from some rows of its first input, so that a chain of layers
/// can run band by band without leaving the cache. Rows are counted through the whole batch.
struct Bands {
  std::int64_t input_rows = 0;
  std::int64_t rows = 0;
  std::int64_t rows_per_image = 0;
  /// Bands start at multiples of this within an image.
  std::int64_t granule = 1;
  /// Bands shorter than this waste much of the time that they take.
  std::int64_t efficient_rows = 1;
  /// What each band reads again, whatever its height.
  std::int64_t weight_bytes = 0;
  std::function<Range(Range rows)> input_of;
  std::function<void(Range rows, const Frame&)> run;
};

/// A fixed set of tasks, which may run in any order or at once. They allocate nothing, and their results
/// do not depend on who runs them.
struct Step {
  std::int64_t tasks = 1;
  std::function<void(std::int64_t task, const Frame&)> run;
  std::size_t scratch_bytes = 0;
  std::optional<Bands> bands = std::nullopt;
};

}  // namespace strop::cpu
