#include "cpu/tactics/winograd_shape.h"

#include <utility>

#include "base/arithmetic.h"

namespace strop::cpu {
namespace {

/// With fewer channels or outputs than this, the transforms outweigh the products.
constexpr std::int64_t kFewestChannels = 8;

std::optional<TiledAxis> tile_axis(const SlidingAxis& axis, const ToomCook& form) {
  const bool interleaves = axis.input_step == 1 && axis.output_step() == 1 && axis.size > 1;
  const std::int64_t dilation = interleaves ? (axis.span - 1) / (axis.size - 1) : 1;
  const std::int64_t span = interleaves ? axis.size : axis.span;
  const std::int64_t taps = ceil_div(span, axis.input_step);
  const std::int64_t chunks = ceil_div(taps, form.taps);
  const bool saves = form.points() == 1 || chunks * form.points() < taps * form.outputs;
  if (!saves || (chunks > 1 && form.outputs != form.taps) || span > 2 * axis.size) {
    return std::nullopt;
  }
  return TiledAxis{.form = form,
                   .input_phases = std::min(axis.input_step, span),
                   .output_phases = axis.output_step(),
                   .chunks = chunks,
                   .dilation = dilation,
                   .interleaved = std::min(dilation, axis.positions),
                   .tiles = ceil_div(axis.positions, dilation * form.outputs)};
}

/// Takes the first of three axes out of the geometry. Of fewer, it gives an idle one.
SlidingAxis take_planes(Geometry& geometry) {
  if (geometry.rank < 3) {
    return {};
  }
  std::rotate(geometry.axes.begin(), geometry.axes.begin() + 1, geometry.axes.end());
  geometry.rank = 2;
  return std::exchange(geometry.axes.back(), {});
}

/// What a weight along an axis contributes to a point, within one chunk and pair of phases.
struct Contribution {
  std::int64_t index = 0;
  float factor = 0;
};

std::vector<Contribution> contributions(const SlidingAxis& axis, const TiledAxis& tiled,
                                        std::int64_t output_phase, std::int64_t input_phase,
                                        std::int64_t chunk, int point) {
  const ToomCook& form = tiled.form;
  std::vector<Contribution> result;
  for (const Tap& tap : axis.phases[output_phase]) {
    const std::int64_t position = tap.offset / (axis.input_step * tiled.dilation);
    if (tap.offset % axis.input_step == input_phase && position / form.taps == chunk) {
      const double factor = form.weight_factor(point, static_cast<int>(position % form.taps));
      if (factor != 0) {
        result.push_back({tap.index, static_cast<float>(factor)});
      }
    }
  }
  return result;
}

/// to += factor * from, in a form that every compiler vectorises.
void add_scaled(const float* __restrict from, float factor, std::int64_t count, float* __restrict to) {
  constexpr std::int64_t kGroup = 8;
  std::int64_t i = 0;
  for (; i + kGroup <= count; i += kGroup) {
    for (std::int64_t j = 0; j < kGroup; ++j) {
      to[i + j] += factor * from[i + j];
    }
  }
  for (; i < count; ++i) {
    to[i] += factor * from[i];
  }
}

}  // namespace

std::optional<WinogradShape> WinogradShape::of(const Node& node, const WinogradForm& form) {
  const bool convolves = node.as<op::Conv>() != nullptr || node.as<op::ConvTranspose>() != nullptr;
  const std::optional<Geometry> known =
      convolves && node.inputs[1]->constant ? Geometry::of(node) : std::nullopt;
  if (!known) {
    return std::nullopt;
  }
  Geometry geometry = *known;
  const SlidingAxis planes = take_planes(geometry);
  const std::optional<TiledAxis> down = tile_axis(geometry.axes[0], form.down);
  const std::optional<TiledAxis> across = tile_axis(geometry.axes[1], form.across);
  if (!down || !across || planes.output_step() > 1) {
    return std::nullopt;
  }
  const WinogradShape shape = {geometry, planes, *down, *across};
  // A tile's outputs share their rounding errors, and in raw sound a quiet frame may follow a far louder one.
  const bool reads_sound = geometry.rank == 1 && geometry.channels <= 2;
  if (reads_sound || shape.depth() < kFewestChannels || shape.group_outputs() < kFewestChannels) {
    return std::nullopt;
  }
  return shape;
}

Range WinogradShape::tiles_of(Range rows) const {
  const std::int64_t height = geometry.axes[0].positions;
  const auto first_tile = [&](std::int64_t row) {
    return (row / height * down.tiles + ceil_div(row % height, down.form.outputs)) * across.tiles;
  };
  return {first_tile(rows.begin), first_tile(rows.end)};
}

std::int64_t WinogradShape::input_tile_of(std::int64_t tile) const {
  const std::int64_t row = tile / across.tiles;
  const std::int64_t input_row = row + row / down.tiles * (down.chunks - 1);
  return input_row * across.input_tiles() + tile % across.tiles;
}

Range WinogradShape::input_tiles_of(Range tiles) const {
  return {input_tile_of(tiles.begin),
          input_tile_of(tiles.end - 1) + (down.chunks - 1) * across.input_tiles() + across.chunks};
}

void WinogradShape::transform_weights(const MatrixView& weights, std::int64_t output_phase, Range columns,
                                      std::int64_t width,
                                      const std::function<void(const MatrixView&)>& use) const {
  const std::int64_t block = group_channels() * width;
  const std::int64_t all_taps = planes.size * geometry.taps();
  std::vector<float> taps(all_taps * block);
  pack_block(weights, {0, all_taps * group_channels()}, columns, width, taps.data());

  const std::array<std::int64_t, 3> phase = geometry.phase(output_phase);
  const std::int64_t phases_in_plane = down.input_phases * across.input_phases;
  std::vector<float> transformed(depth() * width);
  for (int point = 0; point < points(); ++point) {
    float* to = transformed.data();
    for (std::int64_t chunk = 0; chunk < down.chunks * across.chunks; ++chunk) {
      for (std::int64_t input_phase = 0; input_phase < input_phases(); ++input_phase, to += block) {
        const float* plane =
            &taps[planes.phases[0][input_phase / phases_in_plane].index * geometry.taps() * block];
        const auto rows = contributions(geometry.axes[0], down, phase[0],
                                        input_phase % phases_in_plane / across.input_phases,
                                        chunk / across.chunks, point / across.form.points());
        const auto cells =
            contributions(geometry.axes[1], across, phase[1], input_phase % across.input_phases,
                          chunk % across.chunks, point % across.form.points());
        std::fill_n(to, block, 0.0F);
        for (const Contribution& y : rows) {
          for (const Contribution& x : cells) {
            add_scaled(plane + (y.index * geometry.axes[1].size + x.index) * block, y.factor * x.factor,
                       block, to);
          }
        }
      }
    }
    use({transformed.data(), width});
  }
}

}  // namespace strop::cpu
