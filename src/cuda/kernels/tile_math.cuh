#pragma once

// Three ways for a block to multiply a tile. Operands lie in shared memory as slabs: rows of 128 bytes along
// the depth, the left side's and then the right side's. All three leave their sums as a tensor core would.

#include "instructions.cuh"

constexpr int kSlabBytes = 128;
constexpr int kStepBytes = 32;  ///< the depth of one tensor-core instruction

/// Where a byte of a slab lies. Pieces of 16 bytes change places from row to row, so that the same piece of
/// eight rows covers every bank.
inline int swizzled(int row, int byte) {
  return row * kSlabBytes + (byte ^ row % 8 * 16);
}

/// A warp's part of its block's tile. Warps divide the rows, then the columns, then the steps of each slab.
template <class Config>
struct WarpTile {
  using Sum = typename SumOf<typename Config::Element>::Type;
  static constexpr int kRows = Config::kTileRows / Config::kRowWarps;
  static constexpr int kColumns = Config::kTileColumns / Config::kColumnWarps;
  static constexpr int kDown = kRows / 16;
  static constexpr int kAcross = kColumns / 8;
  static constexpr int kSteps = kSlabBytes / kStepBytes / Config::kDepthWarps;

  static unsigned lane() { return threadIdx.x % kWarp; }
  static unsigned warp() { return threadIdx.x / kWarp; }
  static int first_row() { return warp() % Config::kRowWarps * kRows; }
  static int first_column() { return warp() / Config::kRowWarps % Config::kColumnWarps * kColumns; }
  static int share() {
    return Config::kDepthWarps == 1 ? 0 : warp() / (Config::kRowWarps * Config::kColumnWarps);
  }
  static int byte_of(int step) { return (share() * kSteps + step) * kStepBytes; }

  Sum sums[kDown][kAcross][4] = {};
};

/// Tensor cores, a warp at a time.
template <class Config>
struct WarpMath : WarpTile<Config> {
  using Tile = WarpTile<Config>;
  using Element = typename Config::Element;
  static constexpr bool kIsAsynchronous = false;

  __forceinline__ void multiply(const unsigned char* left, const unsigned char* right) {
    constexpr int kAtOnce = smaller(Tile::kAcross, 2);
    const unsigned lane = Tile::lane();
    const int left_row = Tile::first_row() + lane % 16;
    const int right_row = Tile::first_column() + lane % 8 + lane / 16 % kAtOnce * 8;
#pragma unroll
    for (int step = 0; step < Tile::kSteps; ++step) {
      const unsigned char* const left_rows = left + swizzled(left_row, Tile::byte_of(step) + lane / 16 * 16);
      const unsigned char* const right_rows =
          right + swizzled(right_row, Tile::byte_of(step) + lane / 8 % 2 * 16);
      unsigned a[Tile::kDown][4];
#pragma unroll
      for (int down = 0; down < Tile::kDown; ++down) {
        load(a[down], left_rows + down * 16 * kSlabBytes);
      }
#pragma unroll
      for (int across = 0; across < Tile::kAcross; across += kAtOnce) {
        unsigned b[2 * kAtOnce];
        load(b, right_rows + across * 8 * kSlabBytes);
#pragma unroll
        for (int index = 0; index < Tile::kDown * kAtOnce; ++index) {
          const int down = index / kAtOnce;
          const int which = index % kAtOnce;
          multiply_matrices<Element>(this->sums[down][across + which], a[down], b[2 * which],
                                     b[2 * which + 1]);
        }
      }
    }
  }

 private:
  template <int kCount>
  static void load(unsigned (&to)[kCount], const unsigned char* row) {
    load_matrices(to, row);
    if constexpr (kSame<Element, TensorFloat>) {
#pragma unroll
      for (int index = 0; index < kCount; ++index) {
        to[index] = round_to_tensor_float(to[index]);
      }
    }
  }
};

/// Hopper's tensor cores, which read shared memory themselves while four warps go on with other work.
template <class Config>
struct GroupMath : WarpTile<Config> {
  using Tile = WarpTile<Config>;
  static constexpr bool kIsAsynchronous = true;
  static_assert(Tile::kRows == 16 && Config::kRowWarps % 4 == 0);

  /// Makes this thread's finished copies visible to the tensor cores. A barrier follows.
  static void publish() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

  __forceinline__ void begin() {
    pin_sums();
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
  }

  __forceinline__ void multiply(const unsigned char* left, const unsigned char* right) {
    constexpr int kAtOnce = smaller(Tile::kColumns, 128);
    const unsigned long long rows =
        describe_rows(left + Tile::first_row() / 64 * 64 * kSlabBytes + Tile::byte_of(0));
    const unsigned long long columns =
        describe_rows(right + Tile::first_column() * kSlabBytes + Tile::byte_of(0));
#pragma unroll
    for (int byte = 0; byte < Tile::kSteps * kStepBytes; byte += kStepBytes) {
#pragma unroll
      for (int column = 0; column < Tile::kColumns; column += kAtOnce) {
        multiply_in_group<typename Config::Element, kAtOnce>(this->sums[0] + column / 8, rows + byte / 16,
                                                             columns + (column * kSlabBytes + byte) / 16);
      }
    }
  }

  static void commit() {
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
  }

  __forceinline__ void finish() {
    asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
    pin_sums();
  }

 private:
  /// Keeps the compiler from moving a use of the sums to where the tensor cores own them.
  __forceinline__ void pin_sums() {
#pragma unroll
    for (int index = 0; index < Tile::kAcross * 4; ++index) {
      asm volatile("" : "+f"(this->sums[0][index / 4][index % 4])::"memory");
    }
  }
};

/// Ordinary multiply-adds, which keep every bit of float32.
template <class Config>
struct ExactMath : WarpTile<Config> {
  using Tile = WarpTile<Config>;
  static constexpr bool kIsAsynchronous = false;

  __forceinline__ void multiply(const unsigned char* left, const unsigned char* right) {
    const int left_row = Tile::first_row() + Tile::lane() / 4;
    const int right_row = Tile::first_column() + Tile::lane() % 4 * 2;
#pragma unroll 2
    for (int piece = 0; piece < 2 * Tile::kSteps; ++piece) {
      const int byte = Tile::byte_of(0) + piece * 16;
      float4 a[2 * Tile::kDown];
#pragma unroll
      for (int row = 0; row < 2 * Tile::kDown; ++row) {
        a[row] = *reinterpret_cast<const float4*>(left + swizzled(left_row, byte) + row * 8 * kSlabBytes);
      }
#pragma unroll
      for (int column = 0; column < 2 * Tile::kAcross; ++column) {
        const int offset = swizzled(right_row + column % 2, byte) + column / 2 * 8 * kSlabBytes;
        const float4 b = *reinterpret_cast<const float4*>(right + offset);
#pragma unroll
        for (int row = 0; row < 2 * Tile::kDown; ++row) {
          float& sum = this->sums[row / 2][column / 2][row % 2 * 2 + column % 2];
          sum = fmaf(a[row].w, b.w, fmaf(a[row].z, b.z, fmaf(a[row].y, b.y, fmaf(a[row].x, b.x, sum))));
        }
      }
    }
  }
};
