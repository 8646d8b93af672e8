// Integer convolutions of 3x3 by the exact transforms in kernels/integer_winograd.h. They take a quarter of
// the multiplications, each of 16 bits.

#include "cpu/kernels/integer_winograd.h"

#include <memory>

#include "base/arithmetic.h"
#include "cpu/kernels/narrow.h"
#include "cpu/tactics/integer_epilogue.h"
#include "cpu/tactics/integer_method.h"
#include "cpu/tactics/panels.h"
#include "cpu/tactics/table.h"
#include "cpu/tactics/window_source.h"

namespace strop::cpu {
namespace {

using ExactTransforms = IntegerWinogradKernels;

/// The tiles in a block. Weights that stay in the cache leave little room beside them, and others must serve
/// many tiles.
constexpr std::int64_t kTilesBesideNearBytes = 24;
constexpr std::int64_t kTilesForFarBytes = 54;

/// With this many tiles to a thread, each can read all the weights behind its arithmetic.
constexpr std::int64_t kTilesThatHideBytes = 16;

/// A convolution as windows that each give a tile of outputs, with its channels in chunks whose sums fit.
struct ExactTiling {
  Geometry windows;
  std::int64_t chunks;
  std::int64_t chunk_pairs;  ///< of channels
  std::int64_t tiles_per_image;
  std::int64_t block_tiles;  ///< the most that are transformed at once

  ExactTiling(const Node& node, const Machine& machine) {
    const Shape input = to_shape(node.inputs[0]->shape);
    const Shape output = to_shape(node.output()->shape);
    windows = {input[0], input[3], output[3], 1, 2};
    for (const int axis : {0, 1}) {
      windows.axes[axis] = {.input = input[axis + 1],
                            .output = output[axis + 1],
                            .size = ExactTransforms::kWindow,
                            .positions = ceil_div(output[axis + 1], ExactTransforms::kTile),
                            .input_step = ExactTransforms::kTile,
                            .before = node.as<op::IntegerConv>()->window[axis].pad_before.value(),
                            .span = ExactTransforms::kWindow};
    }
    chunks = ceil_div(windows.channels, ExactTransforms::kMostChannels);
    chunk_pairs = ceil_div(windows.channels, 2 * chunks);
    tiles_per_image = windows.axes[0].positions * windows.axes[1].positions;
    const bool weights_stay = weight_bytes() < machine.l2_bytes / 2;
    block_tiles = std::min(tiles_per_image, weights_stay ? kTilesBesideNearBytes : kTilesForFarBytes);
  }

  std::int64_t weight_bytes() const {
    return ExactTransforms::kPoints * chunks * chunk_pairs * windows.outputs * kFloatBytes;
  }
};

class IntegerWinograd {
 public:
  explicit IntegerWinograd(const Job& job)
      : tiling_(job.node, job.machine),
        transforms_(&kernels<ExactTransforms>(job.machine.isa)),
        products_(&kernels<IntegerProductKernels>(job.machine.isa)),
        multiply_(kernels<Int16Kernels>(job.machine.isa).multiply),
        lanes_(job.machine.lanes()),
        panels_(cut_into_panels(tiling_.windows.outputs, job.machine)),
        widest_(round_up(std::ranges::max(panels_, {}, &Range::size).size(), lanes_)),
        tile_pairs_(round_up(tiling_.chunks * tiling_.chunk_pairs, lanes_)),
        source_(tiling_.windows, job.inputs[0], true),
        zero_point_(job.inputs[2]),
        epilogue_(job, widest_) {}

  std::int64_t tiles() const { return tiling_.windows.batch * tiling_.tiles_per_image; }
  std::int64_t panel_count() const { return std::ssize(panels_); }
  std::int64_t packed_floats() const { return round_up(tiling_.windows.outputs, lanes_) * panel_rows(); }

  std::size_t scratch_bytes() const {
    const std::int64_t rows = ceil_div(tiling_.block_tiles - 1, across().positions) + 1;
    return staging_offset() * sizeof(float) + source_.scratch_elements(rows) + 2 * tile_pairs_;
  }

  /// A panel has the header that integer products have, and then a matrix for each chunk and point.
  void pack(const ByteMatrix& weights, float* packed) const {
    for (const Range& panel : panels_) {
      pack_panel(weights.columns_in(panel.begin, panel.size()), packed + panel.begin * panel_rows());
    }
  }

  void run(Range tiles, Range panels, const float* weights, const Frame& frame) const {
    for_each_period(tiles, tiling_.tiles_per_image, [&](std::int64_t image, Range own_tiles) {
      for_each_block(own_tiles, tiling_.block_tiles, [&](Range block) {
        transform_inputs(image, block, frame);
        for (std::int64_t panel = panels.begin; panel < panels.end; ++panel) {
          const std::int64_t next = panel + 1 < panels.end ? panel + 1 : panels.begin;
          run_panel({image, block, panels_[panel], weights + panels_[panel].begin * panel_rows()},
                    weights + panels_[next].begin * panel_rows(), frame);
        }
      });
    });
  }

 private:
  static constexpr std::int64_t kTile = ExactTransforms::kTile;
  static constexpr std::int64_t kPoints = ExactTransforms::kPoints;

  /// Tiles of one image, and the panel that they meet.
  struct Block {
    std::int64_t image = 0;
    Range tiles;
    Range columns;
    const float* panel = nullptr;
  };

  const SlidingAxis& down() const { return tiling_.windows.axes[0]; }
  const SlidingAxis& across() const { return tiling_.windows.axes[1]; }

  std::int64_t panel_rows() const {
    return kPanelHeaderRows + tiling_.chunks * kPoints * tiling_.chunk_pairs;
  }

  // Scratch holds the points of the inputs, those of the outputs, four lines of sums, the epilogue's own, and
  // the padded input. One more vector in each stride keeps the parts out of each other's sets of the cache.
  std::int64_t input_stride() const { return tiling_.block_tiles * tile_pairs_ + lanes_; }
  std::int64_t output_stride() const { return tiling_.block_tiles * widest_ + lanes_; }
  std::int64_t line_stride() const { return tiling_.block_tiles * kTile * widest_ + lanes_; }
  std::int64_t outputs_offset() const { return kPoints * input_stride(); }
  std::int64_t sums_offset() const { return outputs_offset() + kPoints * output_stride(); }
  std::int64_t epilogue_offset() const { return sums_offset() + kTile * line_stride(); }
  std::int64_t staging_offset() const {
    return epilogue_offset() + round_up(epilogue_.scratch_floats(), lanes_);
  }

  void pack_panel(const ByteMatrix& weights, float* panel) const {
    constexpr std::int64_t kTaps = 9;
    const std::int64_t channels = tiling_.windows.channels;
    const std::int64_t pairs = tiling_.chunk_pairs;
    const std::int64_t width = round_up(weights.columns, lanes_);
    std::vector<std::int32_t> header(kPanelHeaderRows * width);
    std::vector<std::int16_t> taps(kTaps * width * 2);
    for (std::int64_t pair = 0; pair < tiling_.chunks * pairs; ++pair) {
      for (std::int64_t index = 0; index < 2 * kTaps; ++index) {
        const std::int64_t channel = 2 * pair + index % 2;
        std::int16_t* const row = &taps[index / 2 * width * 2 + index % 2];
        for (std::int64_t column = 0; column < weights.columns; ++column) {
          row[2 * column] = static_cast<std::int16_t>(
              channel < channels ? weights.centered(index / 2 * channels + channel, column) : 0);
          header[column] += row[2 * column];
        }
      }
      float* const first_point =
          panel + (kPanelHeaderRows + pair / pairs * kPoints * pairs + pair % pairs) * width;
      transforms_->transform_weights(taps.data(), width, reinterpret_cast<std::int16_t*>(first_point),
                                     2 * pairs * width);
    }
    std::ranges::copy(header, reinterpret_cast<std::int32_t*>(panel));
  }

  void transform_inputs(std::int64_t image, Range tiles, const Frame& frame) const {
    const Range rows = {tiles.begin / across().positions, ceil_div(tiles.end, across().positions)};
    auto* const staging = reinterpret_cast<std::uint8_t*>(frame.scratch) + staging_offset() * kFloatBytes;
    const std::uint8_t* codes = source_.open(shifted(rows, image * down().positions), frame, staging,
                                             *frame.at<std::uint8_t>(zero_point_));
    auto* points = reinterpret_cast<std::int16_t*>(frame.scratch);
    for_each_period(tiles, across().positions, [&](std::int64_t row, Range run) {
      transforms_->transform_inputs(
          {.tiles = run.size(),
           .channels = 2 * tile_pairs_,
           .codes = codes + source_.offset_of((row - rows.begin) * kTile, run.begin * kTile, 0),
           .line_stride = source_.stride(0),
           .pixel_stride = source_.stride(1),
           .points = points,
           .point_stride = 2 * input_stride(),
           .tile_stride = 2 * tile_pairs_});
      points += run.size() * 2 * tile_pairs_;
    });
  }

  void run_panel(const Block& block, const float* next_panel, const Frame& frame) const {
    auto* const scratch = reinterpret_cast<float*>(frame.scratch);
    const std::int64_t width = round_up(block.columns.size(), lanes_);
    const Segment pairs = {0, tiling_.chunk_pairs};
    ScaledProduct product = {{.rows = block.tiles.size(),
                              .columns = width,
                              .a_stride = tile_pairs_,
                              .segments = &pairs,
                              .segment_count = 1,
                              .b = block.panel + kPanelHeaderRows * width,
                              .b_stride = width,
                              .c_stride = width,
                              .upcoming_floats = pairs.length * width}};
    for (std::int64_t chunk = 0; chunk < tiling_.chunks; ++chunk) {
      for (std::int64_t point = 0; point < kPoints; ++point, product.b += product.upcoming_floats) {
        const bool is_last = chunk + 1 == tiling_.chunks && point + 1 == kPoints;
        product.a = scratch + point * input_stride() + chunk * pairs.length;
        product.c = scratch + outputs_offset() + point * output_stride();
        product.upcoming = is_last ? next_panel : product.b + product.upcoming_floats;
        multiply_(product);
      }
      transform_outputs(block, chunk, frame);
    }
  }

  void transform_outputs(const Block& block, std::int64_t chunk, const Frame& frame) const {
    auto* const scratch = reinterpret_cast<std::int32_t*>(frame.scratch);
    const std::int64_t width = round_up(block.columns.size(), lanes_);
    std::int64_t done = 0;
    for_each_period(block.tiles, across().positions, [&](std::int64_t row, Range run) {
      // Sums that need not wait for another chunk all pass through the same few lines of the cache.
      std::int32_t* const sums = scratch + sums_offset() + (tiling_.chunks > 1 ? done * kTile * width : 0);
      transforms_->transform_outputs({run.size(), width, scratch + outputs_offset() + done * width,
                                      output_stride(), sums, line_stride(), chunk > 0});
      done += run.size();
      const Range lines = intersection({row * kTile, (row + 1) * kTile}, {0, down().output});
      const Range pixels = intersection({run.begin * kTile, run.end * kTile}, {0, across().output});
      for (std::int64_t y = lines.begin; y < lines.end && chunk + 1 == tiling_.chunks; ++y) {
        finish(block, shifted(pixels, (block.image * down().output + y) * across().output),
               sums + (y - lines.begin) * line_stride(), frame);
      }
    });
  }

  void finish(const Block& block, Range pixels, const std::int32_t* sums, const Frame& frame) const {
    IntegerProduct product = {
        .columns = block.columns.size(),
        .zero_point = *frame.at<std::uint8_t>(zero_point_) - ExactTransforms::kCodeOffset,
        .b = block.panel};
    float* const scratch = reinterpret_cast<float*>(frame.scratch) + epilogue_offset();
    for_each_block(pixels, epilogue_.most_rows(), [&](Range rows) {
      epilogue_.run(rows, block.columns, frame, scratch, [&](const Requantization& requantization) {
        product.rows = rows.size();
        product.requantization = &requantization;
        products_->finish(product, sums + (rows.begin - pixels.begin) * round_up(product.columns, lanes_));
      });
    });
  }

  ExactTiling tiling_;
  const ExactTransforms* transforms_;
  const IntegerProductKernels* products_;
  void (*multiply_)(const ScaledProduct&);
  std::int64_t lanes_;
  std::vector<Range> panels_;
  std::int64_t widest_;
  std::int64_t tile_pairs_;  ///< of channels, at each point of a tile
  WindowSource<std::uint8_t> source_;
  Layout zero_point_;
  IntegerEpilogue epilogue_;
};

double exact_winograd_seconds(const ExactTiling& tiling, const Problem& problem) {
  // In vector instructions.
  constexpr std::int64_t kToTransformInputs = 150;
  constexpr std::int64_t kToTransformOutputs = 330;  // with storing the products, and requantising
  constexpr std::int64_t kToStartProduct = 220;
  const Machine& machine = problem.machine;
  const Geometry& windows = tiling.windows;
  // Below AVX-512, a multiplication and its addition are two instructions, on three units.
  const std::int64_t to_multiply =
      ExactTransforms::kPoints * tiling.chunk_pairs * (machine.isa == Isa::avx512 ? 3 : 4) / 3;
  const std::int64_t per_tile =
      tiling.chunks * ceil_div(windows.outputs, machine.lanes()) * (to_multiply + kToTransformOutputs) +
      ceil_div(windows.channels, 2 * machine.lanes()) * kToTransformInputs;
  const std::int64_t per_block = tiling.chunks * std::ssize(cut_into_panels(windows.outputs, machine)) *
                                 ExactTransforms::kPoints * kToStartProduct;
  const auto tiles = static_cast<double>(windows.batch * tiling.tiles_per_image);
  const auto blocks =
      static_cast<double>(windows.batch * ceil_div(tiling.tiles_per_image, tiling.block_tiles));
  const auto bytes = static_cast<double>(tiling.weight_bytes());
  return overlapped_seconds(Machine::seconds_for_vectors(tiles * static_cast<double>(per_tile) +
                                                         blocks * static_cast<double>(per_block)),
                            machine.seconds_to_stream(bytes, problem.model_bytes + bytes) +
                                machine.seconds_to_stream((blocks - 1) * bytes, bytes));
}

std::optional<Cost> assess_integer_winograd(const Problem& problem) {
  const Node& node = problem.node;
  const auto* conv = node.as<op::IntegerConv>();
  const auto is_plain_three = [](const WindowAxis& axis) {
    return axis.size == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  if (conv == nullptr || conv->groups != 1 || conv->window.size() != 2 ||
      !std::ranges::all_of(conv->window, is_plain_three) || !is_integer_product_of(node, DType::u8) ||
      !has_fixed_weights(node) || !has_symmetric_weights(node)) {
    return std::nullopt;
  }
  return Cost{exact_winograd_seconds(ExactTiling(node, problem.machine), problem)};
}

void prepare_integer_winograd(Job& job) {
  const auto convolution = std::make_shared<const IntegerWinograd>(job);
  const float* weights = job.pack("exact points", convolution->packed_floats(), [&](float* packed) {
    convolution->pack(fixed_weights_of(job.node), packed);
  });
  const bool weights_outweigh_input = convolution->tiles() < kTilesThatHideBytes * job.machine.threads;
  const TaskGrid grid =
      TaskGrid::over(convolution->tiles(), convolution->panel_count(), weights_outweigh_input,
                     assess_integer_winograd(job)->seconds, job.machine);
  const auto body = [=](Range tiles, Range panels, const Frame& frame) {
    convolution->run(tiles, panels, weights, frame);
  };
  job.steps.push_back(grid.step(body, convolution->scratch_bytes()));
}

}  // namespace

void add_integer_winograd_tactics(std::vector<Tactic>& table, Isa isa) {
  if (has_int16_dots(isa)) {
    table.push_back({.name = "integer_winograd",
                     .access = Access::pitched,
                     .assess = assess_integer_winograd,
                     .prepare = prepare_integer_winograd,
                     .precision = Precision::int8});
  }
}

}  // namespace strop::cpu
