// The tactic of kernels/product.cuh.

#include <fmt/core.h>

#include <algorithm>
#include <memory>
#include <numeric>

#include "cuda/tactics/lines.h"
#include "cuda/tactics/table.h"
#include "cuda/tactics/tiling.h"

namespace strop::cuda {
namespace {

std::string_view element_of(const Product& product) {
  if (product.precision == Precision::int8) {
    return "Codes";
  }
  return product.precision == Precision::tf32 ? "TensorFloat" : kernel_type(product.storage());
}

void write_operands(Job& job, KernelWriter& kernel, const Product& product) {
  const Operand left = product.staged_left(job);
  const Operand right = product.staged_right(job);
  kernel.input("Left", left, product.images_and_groups);
  kernel.input("Right", right, {{right.rank() - 2}, axis_range(0, right.rank() - 2)});
  kernel.flag("kRightIsConstant", right.is_constant());
  constexpr std::array kStrides = {"kWidthStride", "kHeightStride", "kDepthStride"};
  for (int inward = 0; inward < std::ssize(kStrides); ++inward) {
    const int axis = product.window_axes - inward;
    kernel.number(kStrides[inward], axis > 0 ? left.layout.strides[axis] : 0);
  }
  if (product.zero_point) {
    kernel.input("ZeroPoint", *product.zero_point, {});
    kernel.input("ColumnSums", product.column_sums(job), Matrix::by_last_axis(2));
  }
  product.slides.write(kernel);
  kernel.number("kImages", product.images());
  kernel.number("kGroups", product.groups());
  kernel.number("kChannels", product.padded_channels());
  kernel.number("kOutputs", product.outputs);
  kernel.flag("kBatched", product.batched);
  kernel.type("Element", element_of(product));
  kernel.number("kCopyBytes", 16 * std::min(product.padded_channels(), product.piece()) / product.piece());
}

void write_tiling(KernelWriter& kernel, const Product& product, const Tiling& tiling) {
  constexpr std::array kMaths = {"ExactMath", "WarpMath", "GroupMath"};
  const Tile& tile = tiling.tile;
  kernel.member(fmt::format("template <class Of> using Math = {}<Of>;",
                            kMaths.at(static_cast<std::size_t>(tile.math))));
  kernel.number("kTileRows", tile.rows);
  kernel.number("kTileColumns", tile.columns);
  kernel.number("kRowWarps", tile.row_warps);
  kernel.number("kColumnWarps", tile.column_warps);
  kernel.number("kDepthWarps", tile.depth_warps);
  kernel.number("kSlabs", tiling.slabs);
  kernel.number("kStages", tiling.stages);
  kernel.number("kSplit", tiling.split);
  kernel.flag("kClustered", tiling.clustered);

  // Narrow items keep more threads busy where a block has few results to write.
  const int area = tile.rows * tile.columns;
  const std::int64_t results =
      area / product.slides.all(&Slide::pool) / (tiling.clustered ? tiling.split : 1);
  const std::int64_t widest = results >= kWidest * tile.threads() ? kWidest : kWidest / 2;
  kernel.number("kWidth", std::gcd(product.outputs, widest));
}

void add_tiles(Job& job, const Product& product, const Tiling& tiling) {
  const Operand output = tiling.leaves_parts() ? job.parts_of(product.output, tiling.split) : product.output;
  const Matrix pixels = Matrix::by_last_axis(product.output.rank());
  KernelWriter kernel("product", "product");
  write_operands(job, kernel, product);
  write_tiling(kernel, product, tiling);
  kernel.epilogue("Finish", tiling.leaves_parts() ? Formula() : product.finish, pixels);
  kernel.epilogue("PoolFinish", product.pool_finish, pixels);
  kernel.flag("kPoolsMaximum", product.pooling == op::Pooling::maximum);
  kernel.output("Output", output, Matrix::by_last_axis(output.rank()));
  job.add(std::move(kernel).finish({.blocks = {tiling.tile_count(product), 1, tiling.split},
                                    .threads = tiling.tile.threads(),
                                    .shared_bytes = tiling.shared_bytes(),
                                    .resident_blocks = std::min(tiling.resident_blocks(*product.chip), 4),
                                    .clustered_along_z = tiling.clustered}));
  if (tiling.leaves_parts()) {
    add_summation(job, output, product.finish, product.output);
  }
}

}  // namespace

std::vector<Offer> tilings_of(const Product& product) {
  const auto shared = std::make_shared<const Product>(product);
  const double staging = product.needs_staging() ? product.chip->seconds_for(0, 2 * product.left.bytes()) : 0;
  std::vector<Offer> offers;
  for (const Tiling& tiling : plan_tilings(product)) {
    const std::size_t parts = tiling.leaves_parts() ? tiling.split * product.output.size() : 0;
    offers.push_back({.name = tiling.name(),
                      .seconds = tiling.seconds + staging,
                      .prepare = [shared, tiling](Job& job) { add_tiles(job, *shared, tiling); },
                      .precision = product.precision,
                      .workspace_bytes = parts * sizeof(float),
                      .kin = tiling.tile.name() + (tiling.clustered ? " clustered" : "")});
  }
  return offers;
}

std::vector<Offer> offer_tiles(const Problem& problem) {
  const std::optional<Product> product = Product::of(problem);
  return product ? tilings_of(*product) : std::vector<Offer>();
}

}  // namespace strop::cuda
