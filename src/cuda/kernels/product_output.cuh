#pragma once

// The end of a tiled product: the sums meet in shared memory, and leave through the epilogue.
//
// Config, beside what product.cuh lists:
//   Finish, Output  with a row for each pixel, and kWidth columns at a time
//   kBatched        groups follow each other in the rows, as the matrices of a batch do, not in the columns
//   kClustered      the blocks of a split form a cluster and add up their sums. Otherwise each writes its
//                   own, and the output has as many copies
//   PoolFinish, kPoolsMaximum  for the pooling that the Slides may have; the output is then the pooling's
//   ZeroPoint, ColumnSums      for Codes: the left side's zero point, and the sum of each column of weights

#include "epilogue.cuh"
#include "slide.cuh"
#include "tile_math.cuh"

struct TilePlace {
  unsigned group;
  unsigned row;
  unsigned column;
};

/// The product's rows are windows, those of one pooled cell together. Its columns are phases, then outputs.
template <class Config>
struct ProductShape {
  using Depth = typename Config::Depth;
  using Height = typename Config::Height;
  using Width = typename Config::Width;

  static constexpr int kPooled = Depth::kPool * Height::kPool * Width::kPool;
  static constexpr int kPhases = Depth::kPhases * Height::kPhases * Width::kPhases;
  static constexpr int kTaps = Depth::kSize * Height::kSize * Width::kSize;
  static constexpr bool kIsPadded = Depth::kIsPadded || Height::kIsPadded || Width::kIsPadded;
  static constexpr int kRows = Config::kImages * Depth::kPlaces * Height::kPlaces * Width::kPlaces * kPooled;
  static constexpr int kColumns = kPhases * Config::kOutputs;
  static constexpr int kDepth = kTaps * Config::kChannels;
  static constexpr int kPixels = Config::kImages * Depth::kOutput * Height::kOutput * Width::kOutput;

  struct Position {
    unsigned image;
    int z;
    int y;
    int x;
  };

  /// An element of the result, as the epilogue counts them. One that is not real may still be read.
  struct Target {
    unsigned row;
    unsigned column;
    bool is_real;
  };

  static TilePlace tile_of_block() {
    unsigned index = blockIdx.x;
    const unsigned column =
        take_digit<ceil_div(kColumns, Config::kTileColumns)>(index) * Config::kTileColumns;
    const unsigned row = take_digit<ceil_div(kRows, Config::kTileRows)>(index) * Config::kTileRows;
    return {Config::kGroups == 1 ? 0 : index, row, column};
  }

  static Position position_of(unsigned row) {
    unsigned cell = take_digit<kPooled>(row);
    const int x = take_digit<Width::kPlaces>(row) * Width::kPool + take_digit<Width::kPool>(cell);
    const int y = take_digit<Height::kPlaces>(row) * Height::kPool + take_digit<Height::kPool>(cell);
    const int z = take_digit<Depth::kPlaces>(row) * Depth::kPool + take_digit<Depth::kPool>(cell);
    return {row, z, y, x};
  }

  static Target target_of(unsigned group, unsigned row, unsigned column) {
    bool is_real = row < kRows && column < kColumns;
    if constexpr (kPooled > 1 || kPhases > 1) {
      const Position position = position_of(row);
      unsigned phase = column / Config::kOutputs;
      column %= Config::kOutputs;
      const unsigned x = position.x * Width::kPhases + take_digit<Width::kPhases>(phase) - Width::kCrop;
      const unsigned y = position.y * Height::kPhases + take_digit<Height::kPhases>(phase) - Height::kCrop;
      const unsigned z = position.z * Depth::kPhases + take_digit<Depth::kPhases>(phase) - Depth::kCrop;
      is_real &= kPhases == 1 || (x < Width::kOutput && y < Height::kOutput && z < Depth::kOutput);
      row = ((position.image * Depth::kOutput + z) * Height::kOutput + y) * Width::kOutput + x;
    }
    row += Config::kBatched ? group * kPixels : 0;
    column += Config::kBatched ? 0 : group * Config::kOutputs;
    return {is_real ? row : 0, is_real ? column : 0, is_real};
  }
};

/// An item is kWidth columns of one row of the output. Each thread of a cluster takes its share of them.
template <class Config>
class TileWriter {
  using Shape = ProductShape<Config>;
  using Tile = WarpTile<Config>;

  static constexpr int kWidth = Config::kWidth;
  static constexpr int kPooled = Shape::kPooled;
  static constexpr int kBlocks = Config::kClustered ? Config::kSplit : 1;
  static constexpr int kPitch = Config::kTileColumns + 8;  ///< spreads a warp's rows over the banks
  static constexpr int kItemsPerRow = Config::kTileColumns / kWidth;
  static constexpr int kItems = Config::kTileRows / kPooled * kItemsPerRow;
  static constexpr int kItemsPerBlock = ceil_div(kItems, kBlocks);
  static constexpr int kItemsPerThread = ceil_div(kItemsPerBlock, Config::kThreads);
  static constexpr int kBatch = smaller(kItemsPerThread, ceil_div(4, kPooled));
  /// Where registers allow it, the first operands arrive during the multiplication.
  static constexpr bool kFetchesEarly = kItemsPerThread <= 2;

  using Sum = typename Tile::Sum;
  using Sums = Vector<Sum, kWidth>;

 public:
  __forceinline__ TileWriter(const Arguments& arguments, const TilePlace& tile)
      : arguments_(arguments), tile_(tile) {
    if constexpr (kFetchesEarly) {
      fetch(0);
    }
  }

  __forceinline__ void write(const Tile& warp_tile) {
    __syncthreads();
    share(warp_tile);
    if constexpr (!kFetchesEarly) {
      fetch(0);
    }
    if constexpr (kBlocks > 1) {
      arrive_at_cluster();
      await_cluster();
    } else {
      __syncthreads();
    }
#pragma unroll 1
    for (int first = 0; first < kItemsPerThread; first += kBatch) {
      if (first > 0) {
        fetch(first);
      }
#pragma unroll
      for (int index = 0; index < kBatch; ++index) {
        finish(item_at(first + index), operands_[index]);
      }
    }
    if constexpr (kBlocks > 1) {
      // No block may end while another still reads its memory.
      arrive_at_cluster_unordered();
      await_cluster();
    }
  }

 private:
  struct Item {
    unsigned row;  ///< in the tile; the first of those that are pooled
    unsigned column;
    bool is_real;
  };

  struct Operands {
    typename Config::Finish::template Operands<kWidth> of_cells[kPooled];
    typename Config::PoolFinish::template Operands<kWidth> of_pool;
  };

  static Sum* sums() {
    return reinterpret_cast<Sum*>(shared_memory);
  }

  static Item item_at(int index) {
    const unsigned in_block = index * Config::kThreads + threadIdx.x;
    const unsigned item = (kBlocks > 1 ? blockIdx.z * kItemsPerBlock : 0) + in_block;
    return {item / kItemsPerRow * kPooled, item % kItemsPerRow * kWidth,
            in_block < kItemsPerBlock && item < kItems};
  }

  auto target_of(const Item& item, int cell) const {
    return Shape::target_of(tile_.group, tile_.row + item.row + cell, tile_.column + item.column);
  }

  unsigned pooled_row(const Item& item) const {
    return smaller(tile_.row + item.row, Shape::kRows - 1) / kPooled;
  }

  __forceinline__ void fetch(int first) {
#pragma unroll
    for (int index = 0; index < kBatch; ++index) {
      const Item item = item_at(first + index);
      const unsigned column = target_of(item, 0).column;
      if (item.is_real) {
#pragma unroll
        for (int cell = 0; cell < kPooled; ++cell) {
          operands_[index].of_cells[cell] =
              Config::Finish::template fetch<kWidth>(arguments_, target_of(item, cell).row, column);
        }
        operands_[index].of_pool =
            Config::PoolFinish::template fetch<kWidth>(arguments_, pooled_row(item), column);
      }
    }
  }

  __forceinline__ static void share(const Tile& tile) {
    const int row = Tile::share() * Config::kTileRows + Tile::first_row() + Tile::lane() / 4;
    Sum* const first = sums() + row * kPitch + Tile::first_column() + Tile::lane() % 4 * 2;
#pragma unroll
    for (int down = 0; down < 2 * Tile::kDown; ++down) {
#pragma unroll
      for (int across = 0; across < Tile::kAcross; ++across) {
        const Sum* const pair = tile.sums[down / 2][across] + down % 2 * 2;
        *reinterpret_cast<Bits<8>*>(first + down * 8 * kPitch + across * 8) =
            bit_cast<Bits<8>>(Vector<Sum, 2>{pair[0], pair[1]});
      }
    }
  }

  /// Integer sums start from what takes the zero point out of them.
  Sums start(unsigned column) const {
    Sums result = Sums::filled(-Sum(0));
    if constexpr (kSame<Sum, int>) {
      const unsigned zero = Config::ZeroPoint::template load<1>(arguments_, 0, 0)[0];
      result = Config::ColumnSums::template load<kWidth>(arguments_, tile_.group, tile_.column + column);
#pragma unroll
      for (int at = 0; at < kWidth; ++at) {
        result[at] *= -zero;
      }
    }
    return result;
  }

  /// Adds up the shares of all warps and blocks, always in the same order.
  __forceinline__ Sums total(unsigned row, unsigned column) const {
    constexpr int kPiece = smaller(kWidth, 4);
    Sums result = start(column);
#pragma unroll
    for (int block = 0; block < kBlocks; ++block) {
      const Sum* first = sums() + row * kPitch + column;
      if constexpr (kBlocks > 1) {
        first = in_block(first, block);
      }
#pragma unroll
      for (int index = 0; index < Config::kDepthWarps * kWidth; index += kPiece) {
        const Sum* const from = first + index / kWidth * Config::kTileRows * kPitch + index % kWidth;
        const auto piece = bit_cast<Vector<Sum, kPiece>>(*reinterpret_cast<const Bits<4 * kPiece>*>(from));
#pragma unroll
        for (int at = 0; at < kPiece; ++at) {
          result[index % kWidth + at] += piece[at];
        }
      }
    }
    return result;
  }

  __forceinline__ void finish(const Item& item, const Operands& operands) const {
    const auto target = target_of(item, 0);
    if (!item.is_real || !target.is_real) {
      return;
    }
    auto result = Config::Finish::apply(total(item.row, item.column), operands.of_cells[0]);
    if constexpr (kPooled == 1) {
      constexpr unsigned kOutputRows = Shape::kPixels * (Config::kBatched ? Config::kGroups : 1);
      const unsigned copy = Config::kSplit > kBlocks ? blockIdx.z : 0;
      Config::Output::store(arguments_, copy * kOutputRows + target.row, target.column, result);
    } else {
#pragma unroll
      for (int cell = 1; cell < kPooled; ++cell) {
        const auto next = Config::Finish::apply(total(item.row + cell, item.column), operands.of_cells[cell]);
#pragma unroll
        for (int at = 0; at < kWidth; ++at) {
          result[at] =
              Config::kPoolsMaximum ? function::maximum(result[at], next[at]) : result[at] + next[at];
          result[at] *= Config::kPoolsMaximum || cell < kPooled - 1 ? 1 : 1.0F / kPooled;
        }
      }
      Config::Output::store(arguments_, pooled_row(item), target.column,
                            Config::PoolFinish::apply(result, operands.of_pool));
    }
  }

  const Arguments& arguments_;
  TilePlace tile_;
  Operands operands_[kBatch];
};
