#include "cpu/kernels/copy.h"

#include <cstring>

#include "cpu/kernels/simd.h"

namespace strop::cpu::HWY_NAMESPACE {
namespace {

/// From this length on, the C library's copy beats a plain loop.
constexpr std::int64_t kLongRowFloats = 1024;

/// A transpose works through its source in strips of this many lines, so that they are still in the cache
/// when their next vectors are wanted.
constexpr std::int64_t kStripColumns = 64;

template <class T, class Body>
HWY_INLINE void for_each_plane(const CopyBlock& block, const T* from, T* to, const Body& body) {
  const CopyAxis planes = block.planes;
  for (std::int64_t plane = 0; plane < planes.size; ++plane) {
    body(from + plane * planes.from, to + plane * planes.to);
  }
}

template <class T, class Body>
HWY_INLINE void for_each_row(const CopyBlock& block, const T* from, T* to, const Body& body) {
  const CopyAxis rows = block.rows;
  for_each_plane(block, from, to, [&](const T* source, T* target) {
    for (std::int64_t row = 0; row < rows.size; ++row) {
      body(source + row * rows.from, target + row * rows.to);
    }
  });
}

template <class T>
HWY_NOINLINE void copy_one_by_one(CopyBlock block, const T* from, T* to) {
  if (block.columns.size < 8 && block.rows.size > block.columns.size) {
    block = {block.rows, block.columns, block.planes};
  }
  const CopyAxis columns = block.columns;
  const std::int64_t strip = block.rows.size > 1 ? 4 * kStripColumns : columns.size;
  for (std::int64_t first = 0; first < columns.size; first += strip) {
    const std::int64_t end = lesser(first + strip, columns.size);
    for_each_row(block, from, to, [&](const T* source, T* target) {
#pragma GCC unroll 4
      for (std::int64_t column = first; column < end; ++column) {
        std::memcpy(target + column * columns.to, source + column * columns.from, sizeof(T));
      }
    });
  }
}

template <class T>
HWY_NOINLINE void copy_elements(const CopyBlock& block, const void* source, void* target) {
  const auto* from = static_cast<const T*>(source);
  auto* to = static_cast<T*>(target);
  const std::int64_t count = block.columns.size;
  const bool has_long_rows = block.columns.to == 1 && count >= 8;
  if (has_long_rows && block.columns.from == 1) {
    for_each_row(block, from, to, [&](const T* row, T* copy) { std::memcpy(copy, row, count * sizeof(T)); });
  } else if (has_long_rows && block.columns.from == 0) {
    for_each_row(block, from, to, [&](const T* row, T* HWY_RESTRICT copy) {
      for (std::int64_t column = 0; column < count; ++column) {
        std::memcpy(copy + column, row, sizeof(T));
      }
    });
  } else {
    copy_one_by_one(block, from, to);
  }
}

/// Fills each row of the target, a vector at a time, with `read(row of the source, offset, lanes)`.
template <class Read>
HWY_NOINLINE HWY_FLATTEN void fill_rows(const CopyBlock& block, const float* from, float* to, Read read) {
  const std::int64_t count = block.columns.size;
  if (count < kLanes) {
    const FirstLanes lanes(count);
    for_each_row(block, from, to,
                 [&](const float* source, float* target) { lanes.store(read(source, 0, lanes), target); });
    return;
  }
  for_each_row(block, from, to, [&](const float* source, float* target) {
    for_each_overlapping_vector(
        count, [&](std::int64_t at) { AllLanes::store(read(source, at, AllLanes()), target + at); });
  });
}

/// Every second element, for rows of more than a vector.
HWY_NOINLINE HWY_FLATTEN void pick_alternate(const CopyBlock& block, const float* from, float* to) {
  const std::int64_t last = block.columns.size - 1;  // nothing may be read after it
  for_each_row(block, from, to, [&](const float* source, float* target) {
    for_each_overlapping_vector(last, [&](std::int64_t at) {
      const float* pairs = source + 2 * at;
      AllLanes::store(hn::ConcatEven(kFloats, AllLanes::load(pairs + kLanes), AllLanes::load(pairs)),
                      target + at);
    });
    std::memcpy(target + last, source + 2 * last, sizeof(float));
  });
}

/// Weaves kWays lines of at least kLanes elements into one.
template <class T, int kWays>
HWY_NOINLINE HWY_FLATTEN void interleave(const CopyBlock& block, const T* from, T* to) {
  constexpr hn::Rebind<T, Floats> kElements;
  const std::int64_t count = block.rows.size;
  const std::int64_t stride = block.columns.from;
  for_each_plane(block, from, to, [&](const T* source, T* target) {
    for_each_overlapping_vector(count, [&](std::int64_t at) {
      const auto line = [&](auto way) { return hn::LoadU(kElements, source + way * stride + at); };
      if constexpr (kWays == 2) {
        hn::StoreInterleaved2(line(0), line(1), kElements, target + at * kWays);
      } else if constexpr (kWays == 3) {
        hn::StoreInterleaved3(line(0), line(1), line(2), kElements, target + at * kWays);
      } else {
        hn::StoreInterleaved4(line(0), line(1), line(2), line(3), kElements, target + at * kWays);
      }
    });
  });
}

/// The inverse of `interleave`.
template <class T, int kWays>
HWY_NOINLINE HWY_FLATTEN void deinterleave(const CopyBlock& block, const T* from, T* to) {
  constexpr hn::Rebind<T, Floats> kElements;
  const std::int64_t count = block.columns.size;
  const std::int64_t stride = block.rows.to;
  for_each_plane(block, from, to, [&](const T* source, T* target) {
    for_each_overlapping_vector(count, [&](std::int64_t at) {
      hn::Vec<decltype(kElements)> lines[kWays];
      if constexpr (kWays == 2) {
        hn::LoadInterleaved2(kElements, source + at * kWays, lines[0], lines[1]);
      } else if constexpr (kWays == 3) {
        hn::LoadInterleaved3(kElements, source + at * kWays, lines[0], lines[1], lines[2]);
      } else {
        hn::LoadInterleaved4(kElements, source + at * kWays, lines[0], lines[1], lines[2], lines[3]);
      }
      unroll<kWays>([&](auto way) { hn::StoreU(lines[way], kElements, target + way * stride + at); });
    });
  });
}

/// Makes the copy if it is a transpose between two to four planes and their pixels, and says whether it was.
template <class T>
bool transpose_few_planes(const CopyBlock& block, const T* from, T* to) {
  using Kernel = void (*)(const CopyBlock&, const T*, T*);
  static constexpr Kernel kInterleave[] = {interleave<T, 2>, interleave<T, 3>, interleave<T, 4>};
  static constexpr Kernel kDeinterleave[] = {deinterleave<T, 2>, deinterleave<T, 3>, deinterleave<T, 4>};
  const std::int64_t rows = block.rows.size;
  const std::int64_t columns = block.columns.size;
  if (columns <= 4 && block.rows.to == columns && rows >= kLanes) {
    kInterleave[columns - 2](block, from, to);
    return true;
  }
  if (rows <= 4 && block.columns.from == rows && columns >= kLanes) {
    kDeinterleave[rows - 2](block, from, to);
    return true;
  }
  return false;
}

HWY_INLINE bool transposes(const CopyBlock& block) {
  return block.columns.to == 1 && block.columns.from != 1 && block.columns.size > 1 && block.rows.from == 1 &&
         block.rows.size > 1;
}

/// Each round sorts the elements into even and odd ones, which rotates the bits of their positions by one.
template <int kSorted = 1>
HWY_INLINE void transpose_in_registers(Vector (&tile)[kLanes]) {
  if constexpr (kSorted < kLanes) {
    Vector sorted[kLanes];
    unroll<kLanes / 2>([&](auto i) {
      sorted[i] = hn::ConcatEven(kFloats, tile[2 * i + 1], tile[2 * i]);
      sorted[kLanes / 2 + i] = hn::ConcatOdd(kFloats, tile[2 * i + 1], tile[2 * i]);
    });
    unroll<kLanes>([&](auto i) { tile[i] = sorted[i]; });
    transpose_in_registers<2 * kSorted>(tile);
  }
}

/// Reads `columns` lines of `rows` floats, and writes `rows` lines of `columns`.
template <class Lanes>
HWY_INLINE void transpose_tile(const float* from, std::int64_t from_stride, float* to, std::int64_t to_stride,
                               std::int64_t rows, std::int64_t columns, Lanes read, Lanes write) {
  Vector tile[kLanes];
  unroll<kLanes>([&](auto i) { tile[i] = i < columns ? read.load(from + i * from_stride) : zero(); });
  transpose_in_registers(tile);
  unroll<kLanes>([&](auto i) {
    if (i < rows) {
      write.store(tile[i], to + i * to_stride);
    }
  });
}

HWY_NOINLINE HWY_FLATTEN void transpose_by_tiles(const CopyBlock& block, const float* from, float* to) {
  const CopyAxis rows = block.rows;
  const CopyAxis columns = block.columns;
  for_each_plane(block, from, to, [&](const float* source, float* target) {
    for (std::int64_t strip = 0; strip < columns.size; strip += kStripColumns) {
      const std::int64_t strip_end = lesser(strip + kStripColumns, columns.size);
      for (std::int64_t row = 0; row < rows.size; row += kLanes) {
        for (std::int64_t column = strip; column < strip_end; column += kLanes) {
          const float* corner = source + column * columns.from + row;
          float* copy = target + row * rows.to + column;
          const std::int64_t height = lesser(rows.size - row, kLanes);
          const std::int64_t width = lesser(columns.size - column, kLanes);
          if (height == kLanes && width == kLanes) {
            transpose_tile(corner, columns.from, copy, rows.to, kLanes, kLanes, AllLanes(), AllLanes());
          } else {
            transpose_tile(corner, columns.from, copy, rows.to, height, width, FirstLanes(height),
                           FirstLanes(width));
          }
        }
      }
    }
  });
}

void transpose_floats(const CopyBlock& block, const float* from, float* to) {
  if (transpose_few_planes(block, from, to)) {
    return;
  }
  if (lesser(block.rows.size, kLanes) * lesser(block.columns.size, kLanes) > 2 * kLanes) {
    transpose_by_tiles(block, from, to);
  } else {
    copy_one_by_one(block, from, to);
  }
}

void copy_bytes(const CopyBlock& block, const std::uint8_t* from, std::uint8_t* to) {
  if (!transposes(block) || !transpose_few_planes(block, from, to)) {
    copy_elements<std::uint8_t>(block, from, to);
  }
}

/// For any elements of four bytes: moving them as floats keeps every bit.
void copy_floats(const CopyBlock& block, const float* from, float* to) {
  const CopyAxis& columns = block.columns;
  const bool fills_vectors = columns.to == 1 && columns.size > 1;
  if (fills_vectors && columns.from == 1 && columns.size < kLongRowFloats) {
    fill_rows(block, from, to,
              [](const float* row, std::int64_t at, auto lanes) { return lanes.load(row + at); });
  } else if (fills_vectors && columns.from == 0) {
    fill_rows(block, from, to, [](const float* row, std::int64_t, auto) { return splat(*row); });
  } else if (transposes(block)) {
    transpose_floats(block, from, to);
  } else if (fills_vectors && columns.from == 2 && columns.size > kLanes) {
    pick_alternate(block, from, to);
  } else {
    copy_elements<float>(block, from, to);
  }
}

void copy_block(const CopyBlock& block, const void* from, void* to) {
  switch (block.element_size) {
    case 1:
      return copy_bytes(block, static_cast<const std::uint8_t*>(from), static_cast<std::uint8_t*>(to));
    case 2:
      return copy_elements<std::uint16_t>(block, from, to);
    case 4:
      return copy_floats(block, static_cast<const float*>(from), static_cast<float*>(to));
    default:
      return copy_elements<std::uint64_t>(block, from, to);
  }
}

constexpr CopyKernels kCopyKernels = {copy_block};

}  // namespace
}  // namespace strop::cpu::HWY_NAMESPACE

namespace strop::cpu {

template <Isa>
const CopyKernels& CopyKernels::table() {
  return HWY_NAMESPACE::kCopyKernels;
}
template const CopyKernels& CopyKernels::table<HWY_NAMESPACE::kIsa>();

}  // namespace strop::cpu
