#pragma once

#include <string>
#include <vector>

#include "cuda/tactics/product.h"

namespace strop::cuda {

/// The classes of kernels/tile_math.cuh.
enum class TileMath : std::uint8_t { exact, warp, group };

/// A block's part of a product, and how its warps divide that.
struct Tile {
  TileMath math = TileMath::warp;
  int rows = 0;
  int columns = 0;
  int row_warps = 1;
  int column_warps = 1;
  int depth_warps = 1;

  int threads() const { return 32 * row_warps * column_warps * depth_warps; }
  std::string name() const;
};

/// One variant of kernels/product.cuh.
struct Tiling {
  Tile tile;
  int split = 1;  ///< the blocks that share a tile's depth
  bool clustered = false;
  int slabs = 1;  ///< of a stage
  int stages = 1;
  double seconds = 0;  ///< an estimate

  std::string name() const;
  std::size_t shared_bytes() const;
  std::int64_t tile_count(const Product& product) const;
  /// The blocks that one multiprocessor should hold at once.
  int resident_blocks(const Chip& chip) const;
  /// Whether a second kernel adds up the parts of the split.
  bool leaves_parts() const { return split > 1 && !clustered; }
};

/// All that suit the product, the quickest by estimate first. There is at least one.
std::vector<Tiling> plan_tilings(const Product& product);

}  // namespace strop::cuda
