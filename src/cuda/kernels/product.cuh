#pragma once

// Convolutions and matrix products as one tiled product, with no buffer of windows: a row of the left side
// is a window, and its depth runs through the taps and then the channels.
//
// Config:
//   Left    the first element of each image (its rows) in each group (its columns); channels are contiguous,
//           and kDepthStride, kHeightStride and kWidthStride lead to other pixels
//   Right   the first element of each column (its rows) in each group; the depth is contiguous
//   Depth, Height, Width, kImages, kGroups, kChannels, kOutputs: the shape, the last two for one group
//   Element, Math, kTileRows, kTileColumns, kRowWarps, kColumnWarps, kDepthWarps: how a block multiplies
//   kSlabs, kStages, kCopyBytes: slabs in a stage, stages in shared memory, and the left side's unit of
//   copying kSplit  the blocks along z that share a tile's depth
// and what product_output.cuh needs.

#include "product_output.cuh"
#include "tile_math.cuh"

/// A thread's part in copying slabs of windows into shared memory. Padding arrives as zeros, or as the
/// zero point.
template <class Config>
class WindowCopier {
  using Shape = ProductShape<Config>;
  using Depth = typename Config::Depth;
  using Height = typename Config::Height;
  using Width = typename Config::Width;
  using Stored = typename Config::Left::Stored;

  static constexpr int kBytes = Config::kCopyBytes;
  static constexpr int kThreadsPerRow = kSlabBytes / kBytes;
  static constexpr int kRowStep = Config::kThreads / kThreadsPerRow;
  static constexpr int kCount = ceil_div(Config::kTileRows, kRowStep);

 public:
  __forceinline__ WindowCopier(const Arguments& arguments, const TilePlace& tile) : arguments_(arguments) {
#pragma unroll
    for (int index = 0; index < kCount; ++index) {
      const unsigned row = tile.row + row_in_tile(index);
      const auto position = Shape::position_of(row);
      Origin& origin = origins_[index];
      origin.is_real = Shape::kRows % Config::kTileRows == 0 || row < Shape::kRows;
      origin.z = Depth::origin(position.z);
      origin.y = Height::origin(position.y);
      origin.x = Width::origin(position.x);
      origin.offset =
          Config::Left::offset_of(position.image, tile.group) + offset_of(origin.z, origin.y, origin.x);
      settle(origin.offset);
      settle_if_padded<Depth>(origin.z);
      settle_if_padded<Height>(origin.y);
      settle_if_padded<Width>(origin.x);
    }
  }

  __forceinline__ void copy(unsigned slab, unsigned char* to) const {
    const unsigned byte = threadIdx.x % kThreadsPerRow * kBytes;
    const unsigned depth = (slab * kSlabBytes + byte) / sizeof(Stored);
    unsigned rest = depth;
    const int channel = take_digit<Config::kChannels>(rest);
    const int x = take_digit<Width::kSize>(rest) * Width::kDilation;
    const int y = take_digit<Height::kSize>(rest) * Height::kDilation;
    const int z = take_digit<Depth::kSize>(rest) * Depth::kDilation;
    const int offset = offset_of(z, y, x) + channel;
#pragma unroll
    for (int index = 0; index < kCount; ++index) {
      const Origin& origin = origins_[index];
      const bool is_real = origin.is_real & (depth < Shape::kDepth) & is_inside<Depth>(origin.z + z) &
                           is_inside<Height>(origin.y + y) & is_inside<Width>(origin.x + x);
      if (Config::kTileRows % kRowStep == 0 || row_in_tile(index) < Config::kTileRows) {
        copy_or_pad(to + swizzled(row_in_tile(index), byte),
                    Config::Left::address(arguments_, 0, 0) + (origin.offset + offset), is_real);
      }
    }
  }

 private:
  /// Where a window starts, which may be in the padding.
  struct Origin {
    int offset;
    int z;
    int y;
    int x;
    bool is_real;
  };

  static unsigned row_in_tile(int index) {
    return threadIdx.x / kThreadsPerRow + index * kRowStep;
  }

  static int offset_of(int z, int y, int x) {
    return z * Config::kDepthStride + y * Config::kHeightStride + x * Config::kWidthStride;
  }

  template <class Along>
  static bool is_inside(int input) {
    return !Along::kIsPadded || Along::contains(input);
  }

  template <class Along>
  static void settle_if_padded(int& input) {
    if constexpr (Along::kIsPadded) {
      settle(input);
    }
  }

  void copy_or_pad(unsigned char* to, const Stored* from, bool is_real) const {
    if constexpr (kSame<typename Config::Element, Codes> && Shape::kIsPadded) {
      if (!is_real) {
        const unsigned zero = Config::ZeroPoint::template load<1>(arguments_, 0, 0)[0];
        *reinterpret_cast<Bits<kBytes>*>(to) =
            bit_cast<Bits<kBytes>>(Vector<unsigned, kBytes / 4>::filled(zero * 0x01010101));
        return;
      }
    }
    copy_to_shared<kBytes, (Shape::kTaps > 1)>(to, from, is_real);
  }

  const Arguments& arguments_;
  Origin origins_[kCount];
};

/// Copies a thread's part of one slab of the right side.
template <class Config>
__forceinline__ void copy_columns(const Arguments& arguments, const TilePlace& tile, unsigned slab,
                                  unsigned char* to) {
  using Shape = ProductShape<Config>;
  constexpr int kThreadsPerRow = kSlabBytes / 16;
  constexpr int kRowStep = Config::kThreads / kThreadsPerRow;
  const unsigned byte = threadIdx.x % kThreadsPerRow * 16;
  const unsigned depth = (slab * kSlabBytes + byte) / sizeof(typename Config::Right::Stored);
#pragma unroll
  for (int first = 0; first < Config::kTileColumns; first += kRowStep) {
    const unsigned row = first + threadIdx.x / kThreadsPerRow;
    const bool has_column =
        Shape::kColumns % Config::kTileColumns == 0 || tile.column + row < Shape::kColumns;
    if (Config::kTileColumns % kRowStep == 0 || row < Config::kTileColumns) {
      copy_to_shared<16, false>(to + swizzled(row, byte),
                                Config::Right::address(arguments, tile.column + row, tile.group) + depth,
                                has_column & (depth < Shape::kDepth));
    }
  }
}

template <class Config>
void product(const Arguments& arguments) {
  using Shape = ProductShape<Config>;
  using Math = typename Config::template Math<Config>;
  constexpr int kSlabs = Config::kSlabs;
  constexpr int kStages = Config::kStages;
  constexpr int kAllSlabs = ceil_div(Shape::kDepth, kSlabBytes / sizeof(typename Config::Left::Stored));
  constexpr int kRounds = ceil_div(ceil_div(kAllSlabs, Config::kSplit), kSlabs);
  // A stage is filled again one round after it is read, so that a round needs only one barrier.
  constexpr int kAhead = kRounds <= kStages ? kRounds : kStages - 1;
  constexpr int kLeftBytes = Config::kTileRows * kSlabBytes;
  constexpr int kBothBytes = kLeftBytes + Config::kTileColumns * kSlabBytes;

  const TilePlace tile = Shape::tile_of_block();
  const WindowCopier<Config> windows(arguments, tile);
  const auto for_each_slab = [&](unsigned round, const auto& visit) {
#pragma unroll
    for (int slab = 0; slab < kSlabs; ++slab) {
      visit((Config::kSplit == 1 ? round : blockIdx.z * kRounds + round) * kSlabs + slab,
            shared_memory + (round % kStages * kSlabs + slab) * kBothBytes);
    }
  };
  const auto copy_left = [&](unsigned slab, unsigned char* to) { windows.copy(slab, to); };
  const auto copy_right = [&](unsigned slab, unsigned char* to) {
    copy_columns<Config>(arguments, tile, slab, to + kLeftBytes);
  };
  const auto refill = [&](int round) {
    if (round + kAhead < kRounds) {
      for_each_slab(round + kAhead, copy_left);
      for_each_slab(round + kAhead, copy_right);
    }
    commit_copies();
  };

  if constexpr (!Config::kRightIsConstant) {
    await_inputs();
  }
#pragma unroll 1
  for (int round = 0; round < kAhead; ++round) {
    for_each_slab(round, copy_right);
  }
  if constexpr (Config::kRightIsConstant) {
    await_inputs();
  }
#pragma unroll 1
  for (int round = 0; round < kAhead; ++round) {
    for_each_slab(round, copy_left);
    commit_copies();
  }

  TileWriter<Config> writer(arguments, tile);
  Math math;
  const auto multiply = [&](unsigned /*slab*/, const unsigned char* at) {
    math.multiply(at, at + kLeftBytes);
  };
#pragma unroll 1
  for (int round = 0; round < kRounds; ++round) {
    await_copies<kAhead - 1>();
    if constexpr (Math::kIsAsynchronous) {
      math.publish();
      __syncthreads();
      math.begin();
      for_each_slab(round, multiply);
      math.commit();
      refill(round);
      math.finish();
    } else {
      __syncthreads();
      refill(round);
      for_each_slab(round, multiply);
    }
  }
  writer.write(math);
}
