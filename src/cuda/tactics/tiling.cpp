// Which tiles, splits and pipelines a product may have, and what each should cost.

#include "cuda/tactics/tiling.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"

namespace strop::cuda {
namespace {

/// Small tiles spread a small product over the whole GPU, and their warps share the depth.
constexpr std::array<Tile, 19> kWarpTiles = {{
    {TileMath::warp, 16, 8, 1, 1, 4},    {TileMath::warp, 16, 16, 1, 1, 4},
    {TileMath::warp, 16, 32, 1, 2, 4},   {TileMath::warp, 16, 64, 1, 2, 4},
    {TileMath::warp, 32, 8, 2, 1, 4},    {TileMath::warp, 32, 16, 2, 1, 4},
    {TileMath::warp, 32, 32, 2, 1, 4},   {TileMath::warp, 32, 64, 1, 2, 4},
    {TileMath::warp, 64, 8, 4, 1, 2},    {TileMath::warp, 64, 16, 4, 1, 2},
    {TileMath::warp, 64, 32, 2, 1, 4},   {TileMath::warp, 64, 32, 4, 2, 1},
    {TileMath::warp, 64, 64, 2, 2, 2},   {TileMath::warp, 128, 8, 8, 1, 1},
    {TileMath::warp, 128, 16, 8, 1, 1},  {TileMath::warp, 128, 32, 8, 1, 1},
    {TileMath::warp, 128, 64, 4, 2, 1},  {TileMath::warp, 64, 128, 2, 4, 1},
    {TileMath::warp, 128, 128, 2, 4, 1},
}};

constexpr std::array<Tile, 10> kGroupTiles = {{
    {TileMath::group, 64, 32, 4, 1, 1},
    {TileMath::group, 64, 32, 4, 1, 2},
    {TileMath::group, 64, 64, 4, 1, 1},
    {TileMath::group, 64, 64, 4, 2, 1},
    {TileMath::group, 64, 128, 4, 2, 1},
    {TileMath::group, 128, 32, 8, 1, 1},
    {TileMath::group, 128, 64, 8, 1, 1},
    {TileMath::group, 128, 128, 8, 1, 1},
    {TileMath::group, 128, 256, 8, 2, 1},
    {TileMath::group, 256, 128, 16, 1, 1},
}};

/// The bytes of each row that a block copies and multiplies at a time.
constexpr std::int64_t kSlabBytes = 128;
constexpr int kLargestCluster = 8;
/// The shared memory that the system takes for each block.
constexpr std::size_t kReservedBytes = 1024;

std::vector<Tile> tiles_for(const Product& product) {
  std::vector<Tile> tiles(kWarpTiles.begin(), kWarpTiles.end());
  if (product.precision == Precision::fp32) {
    for (Tile& tile : tiles) {
      tile.math = TileMath::exact;
    }
  } else if (product.chip->has_warp_groups() && size_of(product.storage()) == 2) {
    tiles.insert(tiles.end(), kGroupTiles.begin(), kGroupTiles.end());
  }
  std::erase_if(tiles, [&](const Tile& tile) {
    return tile.rows >= 2 * round_up(product.rows(), 16) ||
           tile.columns >= 2 * round_up(product.columns(), 8);
  });
  return tiles;
}

std::int64_t slabs_of(const Product& product, int split) {
  return ceil_div(ceil_div(product.depth(), elements_in(kSlabBytes, product.storage())), split);
}

/// The cycles in which a multiprocessor multiplies one slab, or its shared memory feeds that.
double cycles_per_slab(const Tile& tile) {
  const double area = tile.rows * tile.columns;
  const double written = tile.rows + tile.columns;
  const double read = tile.rows * tile.column_warps + tile.columns * tile.row_warps;
  switch (tile.math) {
    case TileMath::exact:
      return area / 3 + 2 * read;
    case TileMath::warp:
      return std::max(area / 18, read + written);
    default:
      return std::max(area / 28, tile.rows * tile.column_warps + area / 64 + written);
  }
}

double estimate_tiling(const Product& product, const Tiling& tiling) {
  constexpr double kLoadLatency = 700;
  constexpr double kCyclesPerRow = 3.2;  // from the second-level cache
  constexpr double kRoundCycles = 70;
  const Chip& chip = *product.chip;
  const Tile& tile = tiling.tile;
  const auto rounds = static_cast<double>(ceil_div(slabs_of(product, tiling.split), tiling.slabs));
  const std::int64_t blocks = tiling.tile_count(product) * tiling.split;
  const auto in_turn = static_cast<double>(ceil_div(blocks, chip.multiprocessors));
  const double waves = std::ceil(in_turn / tiling.resident_blocks(chip));

  // The first stages of weights arrive while the kernel before is still running.
  const double early = product.packed_node != nullptr ? std::min(1.0, tiling.stages / rounds) / waves : 0;
  const double loading = kCyclesPerRow * (tile.rows + tile.columns * (1 - early));
  const double round = tiling.slabs * std::max(cycles_per_slab(tile), loading);
  const double stall =
      rounds <= tiling.stages ? 0 : std::max(0.0, kLoadLatency / (tiling.stages - 1) - round);
  const double writing = tile.rows * tile.columns * (tile.depth_warps + 2.0) / 20;
  const double meeting = tiling.clustered ? 1000 + 40 * tiling.split : 0;
  const double waiting = 2 * kLoadLatency + rounds * (kRoundCycles + stall) + meeting;
  double seconds = chip.seconds_for(in_turn * (rounds * round + writing) + waves * waiting, product.bytes());
  if (tiling.leaves_parts()) {
    seconds +=
        chip.seconds_for(2 * kLoadLatency, 8.0 * static_cast<double>(tiling.split * product.output.size()));
  }
  return seconds;
}

/// The deepest pipeline of stages that fits the space, if that has two or holds everything.
std::optional<Tiling> with_pipeline(Tiling tiling, std::int64_t slabs, std::size_t space) {
  constexpr std::int64_t kMostStages = 8;
  constexpr std::int64_t kRowsOfAStage = 320;
  const std::int64_t rows = tiling.tile.rows + tiling.tile.columns;
  const std::int64_t room = static_cast<std::int64_t>(space) / (rows * kSlabBytes);
  // Fewer and larger stages save barriers, as long as several are on their way and few slabs are idle.
  std::int64_t per_stage = std::clamp<std::int64_t>(kRowsOfAStage / rows, 1, 4);
  while (per_stage > 1 &&
         ((slabs > room && room < 4 * per_stage) || round_up(slabs, per_stage) > slabs + slabs / 16)) {
    --per_stage;
  }
  const std::int64_t rounds = ceil_div(slabs, per_stage);
  tiling.slabs = static_cast<int>(per_stage);
  tiling.stages =
      static_cast<int>(rounds * per_stage <= room ? rounds : std::min(room / per_stage, kMostStages));
  const bool works = tiling.stages >= std::min<std::int64_t>(rounds, 2) && tiling.shared_bytes() <= space;
  return works ? std::optional(tiling) : std::nullopt;
}

std::vector<Tiling> splits_of(const Product& product, const Tile& tile) {
  const Chip& chip = *product.chip;
  std::vector<Tiling> splits = {{tile}};
  const std::int64_t tiles = splits[0].tile_count(product);
  for (const int split : {2, 3, 4, 6, 8, 16, 32, 64}) {
    const bool clustered = chip.has_clusters() && split <= kLargestCluster;
    const bool all_have_work = slabs_of(product, split) * (split - 1) < slabs_of(product, 1);
    const bool can_add_later = !product.pooling && product.precision != Precision::int8;
    if (all_have_work && tiles * split <= 2L * chip.multiprocessors && (clustered || can_add_later)) {
      splits.push_back({tile, split, clustered});
    }
  }
  return splits;
}

}  // namespace

std::string Tile::name() const {
  constexpr std::array kMaths = {"fma", "mma", "wgmma"};
  return fmt::format("{}_{}x{}_w{}{}{}", kMaths.at(static_cast<std::size_t>(math)), rows, columns, row_warps,
                     column_warps, depth_warps);
}

std::string Tiling::name() const {
  const std::string sharing = split > 1 ? fmt::format("_{}{}", clustered ? "cluster" : "split", split) : "";
  return fmt::format("{}_s{}x{}{}", tile.name(), stages, slabs, sharing);
}

std::size_t Tiling::shared_bytes() const {
  const std::size_t operands = kSlabBytes * stages * slabs * (tile.rows + tile.columns);
  return std::max(operands, sizeof(float) * tile.depth_warps * tile.rows * (tile.columns + 8));
}

std::int64_t Tiling::tile_count(const Product& product) const {
  return product.groups() * ceil_div(product.rows(), tile.rows) * ceil_div(product.columns(), tile.columns);
}

int Tiling::resident_blocks(const Chip& chip) const {
  constexpr int kRegisters = 65536;
  const int registers = 64 + tile.rows * tile.columns * tile.depth_warps / tile.threads();
  const auto by_memory =
      static_cast<int>((chip.shared_bytes + kReservedBytes) / (shared_bytes() + kReservedBytes));
  return std::max(1, std::min(by_memory, kRegisters / (registers * tile.threads())));
}

std::vector<Tiling> plan_tilings(const Product& product) {
  std::vector<Tiling> tilings;
  for (const Tile& tile : tiles_for(product)) {
    for (const Tiling& split : splits_of(product, tile)) {
      // A block may have a third, a half or all of a multiprocessor's shared memory.
      std::size_t last_bytes = 0;
      for (const std::size_t share : {3, 2, 1}) {
        const std::size_t space = (product.chip->shared_bytes + kReservedBytes) / share - kReservedBytes;
        std::optional<Tiling> tiling = with_pipeline(split, slabs_of(product, split.split), space);
        if (tiling && tiling->shared_bytes() != last_bytes) {
          last_bytes = tiling->shared_bytes();
          tiling->seconds = estimate_tiling(product, *tiling);
          tilings.push_back(*tiling);
        }
      }
    }
  }
  std::ranges::stable_sort(tilings, {}, &Tiling::seconds);
  return tilings;
}

}  // namespace strop::cuda
