// Convolutions in fewer multiplications. A block of tiles is transformed, multiplied at each point by one
// panel of transformed weights after another, and transformed back, all without leaving the cache.

#include <fmt/core.h>

#include <cmath>
#include <memory>
#include <utility>

#include "base/arithmetic.h"
#include "cpu/tactics/multiplier.h"
#include "cpu/tactics/table.h"
#include "cpu/tactics/winograd_transforms.h"

namespace strop::cpu {
namespace {

/// The tiles that a block needs to make good use of each pass over its weights, if those stay in the cache
/// and if they do not.
constexpr std::int64_t kTilesForNearWeights = 12;
constexpr std::int64_t kTilesForFarWeights = 54;

/// With this many tiles to a thread, each can read all the weights behind its arithmetic.
constexpr std::int64_t kTilesThatHideWeights = 24;

/// How the tiles are cut into blocks, and the scratch that one needs.
struct TileBlocking {
  std::int64_t tiles = 1;
  /// The most outputs whose products are kept until they are transformed back.
  std::int64_t slab_width = 0;
  /// From point to point, in the transformed input and in the products.
  std::int64_t input_stride = 0;
  std::int64_t product_stride = 0;
  std::size_t scratch_bytes = 0;
  std::int64_t packed_bytes = 0;

  TileBlocking(const WinogradShape& shape, Method method, const Machine& machine) {
    const ProductKernels& product = kernels<ProductKernels>(machine.isa);
    const std::int64_t outputs = round_up(shape.group_outputs(), machine.lanes());
    // Other methods prepare their rows again for each slab, so theirs are wider.
    const std::int64_t panels = method == Method::panels ? 1 : 2;
    slab_width = std::min(outputs, panels * product.panel_vectors * machine.lanes());
    const std::int64_t matrices = shape.geometry.groups * shape.output_phases() * shape.points();
    packed_bytes = matrices * shape.depth() * outputs * weight_bytes(method);

    // Weights that stay in cache cost nothing to read again, so blocks can be small.
    const bool weights_stay = packed_bytes <= machine.l2_bytes / 2;
    const std::int64_t budget = weights_stay ? machine.l2_bytes / 3 : machine.l2_bytes * 3 / 5;
    const std::int64_t fitting =
        budget / (shape.points() * (shape.tile_channels() + slab_width) * kFloatBytes);
    // Chunks reach into tiles that the next block transforms again; those should be a small share.
    const std::int64_t overlap = shape.input_tiles_of({0, 1}).size() - 1;
    const std::int64_t fewest =
        std::max(weights_stay ? kTilesForNearWeights : kTilesForFarWeights, 4 * overlap);
    tiles = std::min(round_up(std::max(fitting, fewest), product.tile_rows), shape.tiles());

    const std::int64_t rows_crossed = ceil_div(tiles, shape.across.tiles);
    const std::int64_t sheets_crossed = ceil_div(tiles, shape.tiles_per_sheet());
    const std::int64_t input_tiles =
        tiles + (rows_crossed + 1) * (shape.across.chunks - 1) +
        (sheets_crossed + 1) * (shape.down.chunks - 1) * shape.across.input_tiles();
    input_stride = odd_pitch(input_tiles * shape.tile_channels(), kFloatsPerLine);
    product_stride = odd_pitch(tiles * slab_width, kFloatsPerLine);
    scratch_bytes = shape.points() * (input_stride + product_stride) * sizeof(float) +
                    round_up(tiles, 8) * sizeof(std::int64_t);
  }
};

std::string family_name(const WinogradForm& form) {
  return fmt::format("winograd_{}x{}_{}x{}", form.down.outputs, form.across.outputs, form.down.taps,
                     form.across.taps);
}

/// The chunks of a tile lie in the tiles to its right and below.
std::vector<Segment> chunk_segments(const WinogradShape& shape) {
  std::vector<Segment> segments;
  for (std::int64_t chunk = 0; chunk < shape.down.chunks; ++chunk) {
    segments.push_back({chunk * shape.across.input_tiles() * shape.tile_channels(),
                        shape.across.chunks * shape.tile_channels()});
  }
  return segments;
}

class WinogradConvolution {
 public:
  WinogradConvolution(Job& job, const WinogradShape& shape, const WinogradForm& form, Method method)
      : shape_(shape), transforms_(job, shape, form), blocking_(shape, method, job.machine) {
    const std::int64_t lanes = job.machine.lanes();
    const Items outputs = {shape.group_outputs(), lanes};
    std::int64_t floats = 0;
    for (std::int64_t group = 0; group < shape.geometry.groups; ++group) {
      for_each_block(outputs.granules(), blocking_.slab_width / lanes, [&](Range vectors) {
        const std::int64_t width = vectors.size() * lanes;
        slabs_.push_back(
            {group, shifted(outputs.in(vectors), group * outputs.count), width, floats,
             Multiplier::make(method, chunk_segments(shape), width, blocking_.tiles, job.machine)});
        floats += shape.output_phases() * shape.points() * slabs_.back().multiplier->packed_floats();
      });
    }
    weights_ = job.pack(family_name(form) + suffix_of(method) + shape.geometry.tap_pattern(), floats,
                        [&](float* packed) { pack(weight_matrix(job.node), packed); });
  }

  const WinogradTransforms& transforms() const { return transforms_; }
  const TileBlocking& blocking() const { return blocking_; }
  std::int64_t slab_count() const { return std::ssize(slabs_); }

  std::size_t scratch_bytes() const {
    return blocking_.scratch_bytes + slabs_[0].multiplier->scratch_floats(blocking_.tiles) * sizeof(float);
  }

  void run(Range tiles, Range slabs, const Frame& frame) const {
    for_each_block(tiles, blocking_.tiles, [&](Range block) { run_block(block, slabs, frame); });
  }

 private:
  /// Some outputs of a group. Their weights are a matrix for each output phase and point, in the order of
  /// use.
  struct Slab {
    std::int64_t group = 0;
    Range columns;
    std::int64_t width = 0;
    std::int64_t first_float = 0;
    std::unique_ptr<Multiplier> multiplier;
  };

  void pack(const MatrixView& weights, float* packed) const {
    for (const Slab& slab : slabs_) {
      for (std::int64_t phase = 0; phase < shape_.output_phases(); ++phase) {
        shape_.transform_weights(weights, phase, slab.columns, slab.width, [&](const MatrixView& matrix) {
          const auto columns = [&](Range range, std::int64_t width, float* to) {
            pack_block(matrix, {0, shape_.depth()}, range, width, to);
          };
          slab.multiplier->pack(columns, packed);
          packed += slab.multiplier->packed_floats();
        });
      }
    }
  }

  void run_block(Range tiles, Range slabs, const Frame& frame) const {
    auto* const inputs = reinterpret_cast<float*>(frame.scratch);
    float* const products = inputs + shape_.points() * blocking_.input_stride;
    auto* const scratch = reinterpret_cast<float*>(frame.scratch + blocking_.scratch_bytes);
    const Range input_tiles = shape_.input_tiles_of(tiles);
    Product product = {.rows = tiles.size(), .a_stride = shape_.tile_channels()};
    if (shape_.input_tile_of(tiles.end - 1) - input_tiles.begin >= tiles.size()) {
      auto* offsets = reinterpret_cast<std::int64_t*>(products + shape_.points() * blocking_.product_stride);
      for (std::int64_t i = 0; i < tiles.size(); ++i) {
        offsets[i] = (shape_.input_tile_of(tiles.begin + i) - input_tiles.begin) * product.a_stride;
      }
      product.a_offsets = offsets;
    }

    const float* packed = weights_ + slabs_[slabs.begin].first_float;
    std::int64_t transformed_group = -1;
    for (const Slab& slab : std::span(slabs_).subspan(slabs.begin, slabs.size())) {
      if (std::exchange(transformed_group, slab.group) != slab.group) {
        const std::int64_t channels = shape_.group_channels();
        transforms_.input(input_tiles, shifted({0, channels}, slab.group * channels),
                          {inputs, blocking_.input_stride, shape_.tile_channels()}, frame);
      }
      const Multiplier& multiplier = *slab.multiplier;
      product.c_stride = slab.width;
      for (std::int64_t phase = 0; phase < shape_.output_phases(); ++phase) {
        for (std::int64_t point = 0; point < shape_.points(); ++point, packed += multiplier.packed_floats()) {
          product.a = inputs + point * blocking_.input_stride;
          multiplier.prepare(product, packed, scratch);
          for (std::int64_t panel = 0; panel < std::ssize(multiplier.panels()); ++panel) {
            product.c = products + point * blocking_.product_stride + multiplier.panels()[panel].begin;
            product.upcoming = packed + multiplier.start_of(panel + 1);
            multiplier.multiply(product, panel, packed, scratch);
          }
        }
        transforms_.output(tiles, phase, slab.columns, {products, blocking_.product_stride, slab.width},
                           frame);
      }
    }
    transforms_.run_rest_of_epilogue(
        tiles, {slabs_[slabs.begin].columns.begin, slabs_[slabs.end - 1].columns.end}, frame);
  }

  WinogradShape shape_;
  WinogradTransforms transforms_;
  TileBlocking blocking_;
  std::vector<Slab> slabs_;
  const float* weights_ = nullptr;
};

Cost winograd_cost(const Problem& problem, const WinogradShape& shape, Method method) {
  const Machine& machine = problem.machine;
  const TileBlocking blocking(shape, method, machine);
  const auto blocks = static_cast<double>(ceil_div(shape.tiles(), blocking.tiles));
  const double tiles = static_cast<double>(shape.tiles()) / blocks;
  const std::int64_t slabs = ceil_div(shape.group_outputs(), blocking.slab_width);
  const double products =
      static_cast<double>(shape.geometry.groups * slabs * shape.points() * shape.output_phases()) *
      product_seconds(method, tiles, shape.depth(), shape.down.chunks, ceil_div(shape.group_outputs(), slabs),
                      machine);
  const auto bytes = static_cast<double>(blocking.packed_bytes);
  const double first =
      overlapped_seconds(products, machine.seconds_to_stream(bytes, std::max(bytes, problem.model_bytes)));
  const double later = overlapped_seconds(products, machine.seconds_to_stream(bytes, 1.5 * bytes));

  return {first + (blocks - 1) * later + transform_seconds(shape, machine),
          blocking.scratch_bytes * machine.threads};
}

void prepare_winograd(Job& job, const WinogradForm& form, Method method) {
  const WinogradShape shape = *WinogradShape::of(job.node, form);
  const auto convolution = std::make_shared<const WinogradConvolution>(job, shape, form, method);
  const TileBlocking& blocking = convolution->blocking();

  const bool few_tiles = shape.tiles() < kTilesThatHideWeights * job.machine.threads;
  TaskGrid grid = TaskGrid::over(shape.tiles(), convolution->slab_count(), few_tiles,
                                 winograd_cost(job, shape, method).seconds, job.machine);
  grid.row_parts =
      std::min(grid.row_parts, round_up(ceil_div(shape.tiles(), blocking.tiles), job.machine.threads));
  const auto body = [=](Range tiles, Range slabs, const Frame& frame) {
    convolution->run(tiles, slabs, frame);
  };
  Step step = grid.step(body, convolution->scratch_bytes());
  if (shape.has_whole_images()) {
    step.bands = shape.geometry.bands(shape.down.chunks * form.down.taps * shape.geometry.axes[0].input_step);
  }
  if (step.bands) {
    step.bands->granule = form.down.outputs;
    step.bands->efficient_rows = ceil_div(blocking.tiles * 2 / 3, shape.across.tiles) * form.down.outputs;
    step.bands->weight_bytes = blocking.packed_bytes;
    step.bands->run = [=](Range rows, const Frame& frame) {
      body(shape.tiles_of(rows), {0, grid.panels}, frame);
    };
  }
  job.steps.push_back(std::move(step));
  convolution->transforms().add_last_step(job);
}

Tactic winograd_tactic(const WinogradForm& form, Method chosen) {
  const auto assess = [&form](const Problem& problem, Method method) -> std::optional<Cost> {
    const std::optional<WinogradShape> shape = WinogradShape::of(problem.node, form);
    if (!shape || !is_worthwhile(method, shape->depth(), shape->group_outputs(), problem.machine)) {
      return std::nullopt;
    }
    return winograd_cost(problem, *shape, method);
  };
  const auto prepare = [&form](Job& job, Method method) { prepare_winograd(job, form, method); };
  Tactic tactic = tactic_by(chosen, family_name(form), assess, prepare);
  tactic.suits = tactic.suits != nullptr ? tactic.suits : tolerate_rounding;
  tactic.plain_sum = false;
  return tactic;
}

}  // namespace

void add_winograd_tactics(std::vector<Tactic>& table, Isa isa) {
  const WinogradKernels& family = kernels<WinogradKernels>(isa);
  for (const WinogradForm& form : std::span(family.forms, family.form_count)) {
    table.push_back(winograd_tactic(form, Method::panels));
    // Pairing doubles the rounding error, which the largest forms cannot afford.
    if (form.down.points() * form.across.points() <= 36) {
      table.push_back(winograd_tactic(form, Method::paired));
    }
    // The eight bits of bf16 cannot bear what the transforms do to rounding errors.
    if (is_available(Method::int16, isa)) {
      table.push_back(winograd_tactic(form, Method::int16));
    }
  }
}

}  // namespace strop::cpu
