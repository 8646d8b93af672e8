// Winograd's F(4x4, 3x3) on weights that stay 3x3 in memory, for deep layers with small images.

#include <memory>

#include "base/arithmetic.h"
#include "cpu/tactics/table.h"
#include "cpu/tactics/winograd_transforms.h"

namespace strop::cpu {
namespace {

constexpr std::int64_t kTaps = 9;
constexpr std::int64_t kPoints = 36;
constexpr std::int64_t kChunk = CompactProduct::kChunk;

const WinogradForm& compact_form(Isa isa) {
  const WinogradKernels& family = kernels<WinogradKernels>(isa);
  return *std::find_if(family.forms, family.forms + family.form_count, [](const WinogradForm& form) {
    return form.down == CompactProduct::kForm && form.across == CompactProduct::kForm;
  });
}

class CompactConvolution {
 public:
  CompactConvolution(Job& job, const WinogradShape& shape)
      : kernels_(kernels<WinogradKernels>(job.machine.isa)),
        transforms_(job, shape, compact_form(job.machine.isa)),
        channels_(shape.geometry.channels),
        outputs_(shape.geometry.outputs),
        lanes_(job.machine.lanes()),
        group_floats_(round_up(channels_, kChunk) * kPoints * kernels_.compact_tiles),
        groups_(std::clamp<std::int64_t>(job.machine.l2_bytes * 3 / 4 / (group_floats_ * kFloatBytes), 1,
                                         ceil_div(shape.tiles(), kernels_.compact_tiles))),
        block_chunks_(
            std::max<std::int64_t>(job.machine.l1_bytes / 2 / (kChunk * kTaps * lanes_ * kFloatBytes), 1)) {
    weights_ = job.pack("compact", vectors() * channels_ * kTaps * lanes_,
                        [&](float* packed) { pack(weight_matrix(job.node), packed); });
  }

  std::int64_t vectors() const { return ceil_div(outputs_, lanes_); }

  /// The transformed input of a block of tiles, and then the products of one group and vector.
  std::size_t scratch_bytes() const {
    return (groups_ * group_floats_ + kPoints * kernels_.compact_tiles * lanes_) * kFloatBytes;
  }

  void run(Range tiles, Range vectors, const Frame& frame) const {
    const std::int64_t most = groups_ * kernels_.compact_tiles;
    for (std::int64_t first = tiles.begin; first < tiles.end; first += most) {
      run_block({first, std::min(first + most, tiles.end)}, vectors, frame);
    }
  }

 private:
  void pack(const MatrixView& weights, float* packed) const {
    constexpr float kScale = CompactProduct::kTapScale;
    const std::array<float, 3> scales = {1, kScale, kScale * kScale};
    for (std::int64_t first = 0; first < outputs_; first += lanes_) {
      for (std::int64_t channel = 0; channel < channels_; ++channel, packed += kTaps * lanes_) {
        const MatrixView taps = {weights.data + channel * weights.row_stride, channels_ * weights.row_stride};
        pack_block(taps, {0, kTaps}, {first, std::min(first + lanes_, outputs_)}, lanes_, packed);
        for (std::int64_t tap = 0; tap < kTaps; ++tap) {
          std::for_each_n(packed + tap * lanes_, lanes_,
                          [scale = scales[tap / 3] * scales[tap % 3]](float& weight) { weight *= scale; });
        }
      }
    }
  }

  void run_block(Range block, Range vectors, const Frame& frame) const {
    const std::int64_t group_tiles = kernels_.compact_tiles;
    auto* const inputs = reinterpret_cast<float*>(frame.scratch);
    float* const products = inputs + groups_ * group_floats_;
    const auto for_each_group = [&](const auto& visit) {
      for_each_period({0, block.size()}, group_tiles, [&](std::int64_t group, Range tiles) {
        visit(group, shifted(tiles, block.begin + group * group_tiles));
      });
    };
    for_each_group([&](std::int64_t group, Range tiles) {
      for (std::int64_t first = 0; first < channels_; first += kChunk) {
        float* chunk = inputs + group * group_floats_ + first * kPoints * group_tiles;
        transforms_.input(tiles, {first, std::min(first + kChunk, channels_)},
                          {chunk, group_tiles * kChunk, kChunk}, frame);
      }
    });

    const Items in_chunks = {channels_, kChunk};
    const Items in_vectors = {outputs_, lanes_};
    const std::int64_t channel_floats = kTaps * lanes_;
    for (std::int64_t vector = vectors.begin; vector < vectors.end; ++vector) {
      const float* weights = weights_ + vector * channels_ * channel_floats;
      for_each_group([&](std::int64_t group, Range tiles) {
        for_each_block(in_chunks.granules(), block_chunks_, [&](Range chunks) {
          const Range channels = in_chunks.in(chunks);
          kernels_.multiply_compact({channels.size(),
                                     inputs + group * group_floats_ + channels.begin * kPoints * group_tiles,
                                     weights + channels.begin * channel_floats, products, channels.begin > 0,
                                     weights + channels.end * channel_floats});
        });
        const Range columns = in_vectors.in({vector, vector + 1});
        transforms_.output(tiles, 0, columns, {products, group_tiles * lanes_, lanes_}, frame);
      });
    }
    transforms_.run_rest_of_epilogue(block, in_vectors.in(vectors), frame);
  }

  const WinogradKernels& kernels_;
  WinogradTransforms transforms_;
  std::int64_t channels_;
  std::int64_t outputs_;
  std::int64_t lanes_;
  std::int64_t group_floats_;  ///< the transformed input of the tiles that are multiplied at once
  std::int64_t groups_;        ///< in a block
  std::int64_t block_chunks_;  ///< whose weights stay in the first-level cache for the six rows of points
  const float* weights_ = nullptr;
};

std::optional<WinogradShape> compact_shape(const Problem& problem) {
  const std::optional<WinogradShape> shape =
      WinogradShape::of(problem.node, compact_form(problem.machine.isa));
  const auto is_plain = [](const SlidingAxis& axis) {
    return axis.size == 3 && axis.span == 3 && axis.input_step == 1;
  };
  const bool suits = shape && problem.node.as<op::Conv>() != nullptr && shape->geometry.groups == 1 &&
                     shape->planes.size == 1 && shape->geometry.channels >= 2 * kChunk &&
                     is_plain(shape->geometry.axes[0]) && is_plain(shape->geometry.axes[1]);
  return suits ? shape : std::nullopt;
}

std::optional<Cost> assess_compact(const Problem& problem) {
  const std::optional<WinogradShape> shape = compact_shape(problem);
  if (!shape) {
    return std::nullopt;
  }
  const Machine& machine = problem.machine;
  const std::int64_t tiles = kernels<WinogradKernels>(machine.isa).compact_tiles;
  const std::int64_t steps = shape->geometry.channels * ceil_div(shape->geometry.outputs, machine.lanes());
  // Loads bind it: an input for each multiply-add, and the taps for each row of points.
  const auto loads = static_cast<double>(steps * ceil_div(shape->tiles(), tiles) *
                                         (kPoints * tiles + CompactProduct::kForm.points() * kTaps));
  const double streaming = machine.seconds_to_stream(
      static_cast<double>(steps * kTaps * machine.lanes() * kFloatBytes), problem.model_bytes);
  return Cost{
      overlapped_seconds(Machine::seconds_for_vectors(loads), streaming) + transform_seconds(*shape, machine),
      static_cast<std::size_t>(machine.threads * shape->geometry.channels * kPoints * tiles * kFloatBytes)};
}

void prepare_compact(Job& job) {
  const WinogradShape shape = *compact_shape(job);
  const auto convolution = std::make_shared<const CompactConvolution>(job, shape);
  const Items tiles = {shape.tiles(), kernels<WinogradKernels>(job.machine.isa).compact_tiles};
  const TaskGrid grid = TaskGrid::over(tiles.granules().size(), convolution->vectors(), true,
                                       assess_compact(job)->seconds, job.machine);
  const auto body = [=](Range groups, Range vectors, const Frame& frame) {
    convolution->run(tiles.in(groups), vectors, frame);
  };
  job.steps.push_back(grid.step(body, convolution->scratch_bytes()));
}

}  // namespace

void add_compact_winograd_tactics(std::vector<Tactic>& table) {
  table.push_back({.name = "compact_winograd",
                   .access = Access::pitched,
                   .assess = assess_compact,
                   .prepare = prepare_compact,
                   .suits = tolerate_rounding,
                   .plain_sum = false});
}

}  // namespace strop::cpu
