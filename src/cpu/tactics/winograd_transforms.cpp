#include "cpu/tactics/winograd_transforms.h"

#include "base/arithmetic.h"

namespace strop::cpu {
namespace {

/// The cells of one phase of an axis that fall on the input. Those past the last window do not count, since a
/// chain of bands may not have made them.
Range real_cells(const SlidingAxis& axis, std::int64_t phase) {
  const std::int64_t end = std::min(axis.input + axis.before, axis.cells());
  return {ceil_div(axis.before - phase, axis.input_step), ceil_div(end - phase, axis.input_step)};
}

/// The phases along the innermost axis are neighbouring pixels.
std::int64_t neighbouring_phases(const WinogradShape& shape) {
  return shape.geometry.rank == 1 ? shape.down.input_phases : shape.across.input_phases;
}

}  // namespace

WinogradTransforms::WinogradTransforms(const Job& job, const WinogradShape& shape, const WinogradForm& form)
    : shape_(shape),
      form_(form),
      input_(job.inputs[0]),
      input_pitch_(*input_.pitch()),
      output_(job.outputs[0]),
      output_pitch_(*output_.pitch()),
      epilogue_(job),
      zeros_(shape.geometry.channels) {
  const SlidingAxis& down = shape.geometry.axes[0];
  const SlidingAxis& across = shape.geometry.axes[1];
  for (std::int64_t y = 0; y < shape.down.input_phases; ++y) {
    for (std::int64_t x = 0; x < shape.across.input_phases; ++x) {
      const std::int64_t corner = (y - down.before) * across.input + x - across.before;
      const Range rows = real_cells(down, y);
      const Range columns = real_cells(across, x);
      phases_.push_back({corner * input_pitch_, rows.begin, rows.end, columns.begin, columns.end});
    }
  }
}

void WinogradTransforms::input(Range input_tiles, Range channels, Points to, const Frame& frame) const {
  const Geometry& geometry = shape_.geometry;
  TileSource source = {.row_stride = geometry.axes[0].input_step * geometry.axes[1].input * input_pitch_,
                       .column_stride = geometry.axes[1].input_step * input_pitch_,
                       .phases = phases_.data(),
                       .phase_count = std::ssize(phases_),
                       .adjoining = input_pitch_ == geometry.channels ? neighbouring_phases(shape_) : 1,
                       .zeros = zeros_.data()};
  const std::int64_t across = shape_.across.input_tiles();
  for_each_period(input_tiles, shape_.down.input_tiles() * across, [&](std::int64_t image, Range tiles) {
    source.image = frame.at(input_.buffer,
                            input_.offset + image * geometry.input_pixels() * input_pitch_ + channels.begin);
    form_.transform_input(source, {tiles.begin, tiles.size(), across, channels.size(), to.data,
                                   to.point_stride, to.tile_stride});
    to.data += tiles.size() * to.tile_stride;
  });
}

void WinogradTransforms::output(Range tiles, std::int64_t phase, Range columns, Points from,
                                const Frame& frame) const {
  const SlidingAxis& down = shape_.geometry.axes[0];
  const SlidingAxis& across = shape_.geometry.axes[1];
  const std::int64_t y = phase / across.output_step();
  const std::int64_t x = phase % across.output_step();
  TileTarget target = {.pitch = output_pitch_,
                       .row_step = down.output_step() * across.output,
                       .column_step = across.output_step(),
                       .rows = down.positions_of(y),
                       .columns = across.positions_of(x)};
  for_each_period(tiles, shape_.tiles_per_image(), [&](std::int64_t image, Range part) {
    const std::int64_t corner = (image * down.output + y) * across.output + x;
    target.result = frame.at(output_.buffer, output_.offset + corner * output_pitch_ + columns.begin);
    target.finish = epilogue_.finish(corner, columns.begin, frame);
    form_.transform_output({part.begin, part.size(), shape_.across.tiles, columns.size(), from.data,
                            from.point_stride, from.tile_stride},
                           target);
    from.data += part.size() * from.tile_stride;
  });
}

/// Goes through the pixels in runs that are as long as they can be.
void WinogradTransforms::run_rest_of_epilogue(Range tiles, Range columns, const Frame& frame) const {
  if (!epilogue_.has_rest()) {
    return;
  }
  const SlidingAxis& down = shape_.geometry.axes[0];
  const SlidingAxis& across = shape_.geometry.axes[1];
  const std::int64_t height = form_.down.outputs * down.output_step();
  const std::int64_t width = form_.across.outputs * across.output_step();
  Range pending;
  for_each_period(tiles, shape_.across.tiles, [&](std::int64_t tile_row, Range part) {
    const std::int64_t top = tile_row % shape_.down.tiles * height;
    const std::int64_t first_line = tile_row / shape_.down.tiles * down.output;
    for (std::int64_t y = top; y < std::min(top + height, down.output); ++y) {
      const std::int64_t start = (first_line + y) * across.output;
      if (pending.end != start + part.begin * width) {
        epilogue_.run_rest(pending, columns, frame);
        pending.begin = start + part.begin * width;
      }
      pending.end = start + std::min(part.end * width, across.output);
    }
  });
  epilogue_.run_rest(pending, columns, frame);
}

double transform_seconds(const WinogradShape& shape, const Machine& machine) {
  const std::int64_t joined = neighbouring_phases(shape);
  const std::int64_t passes = shape.input_tiles_of({0, shape.tiles()}).size() * shape.input_phases() / joined;
  const auto input_passes = static_cast<double>(passes);
  const auto input_vectors = static_cast<double>(ceil_div(joined * shape.geometry.channels, machine.lanes()));
  const auto output_vectors = static_cast<double>(shape.tiles() * shape.output_phases() *
                                                  ceil_div(shape.geometry.outputs, machine.lanes()));
  const double per_vector = static_cast<double>(shape.points()) *
                                (2.5 + 0.3 * (shape.down.form.points() + shape.across.form.points())) +
                            12;
  return Machine::seconds_for_vectors(per_vector * (input_passes * (input_vectors + 0.5) + output_vectors));
}

}  // namespace strop::cpu
