#include "cpu/tactics/winograd_transforms.h"

#include "base/arithmetic.h"
#include "cpu/tactics/tasks.h"

namespace strop::cpu {
namespace {

/// The cells of one phase of an axis that fall on the input. Those past the last window do not count, since a
/// chain of bands may not have made them.
Range real_cells(const SlidingAxis& axis, const TiledAxis& tiled, std::int64_t phase) {
  const std::int64_t step = axis.input_step * tiled.dilation;
  const std::int64_t end = std::min(axis.input + axis.before, axis.cells());
  return {ceil_div(axis.before - phase, step), ceil_div(end - phase, step)};
}

/// The phases along the innermost axis are neighbouring pixels, whose channels adjoin unless they are
/// grouped.
std::int64_t neighbouring_phases(const WinogradShape& shape) {
  if (shape.geometry.groups > 1) {
    return 1;
  }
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
  for (std::int64_t sheet = 0; sheet < shape.sheets_per_image(); ++sheet) {
    add_phases(sheet_at(sheet));
  }
}

WinogradTransforms::Sheet WinogradTransforms::sheet_at(std::int64_t index) const {
  if (!shape_.is_interleaved()) {
    return {index};
  }
  const std::int64_t row = index / shape_.across.interleaved;
  return {row / shape_.down.interleaved, row % shape_.down.interleaved, index % shape_.across.interleaved};
}

void WinogradTransforms::add_phases(const Sheet& sheet) {
  const SlidingAxis& planes = shape_.planes;
  const SlidingAxis& down = shape_.geometry.axes[0];
  const SlidingAxis& across = shape_.geometry.axes[1];
  for (const Tap& tap : planes.phases[0]) {
    const std::int64_t plane = sheet.plane * planes.input_step + tap.offset - planes.before;
    const bool is_real = plane >= 0 && plane < planes.input;
    for (std::int64_t y = sheet.y; y < sheet.y + shape_.down.input_phases; ++y) {
      for (std::int64_t x = sheet.x; x < sheet.x + shape_.across.input_phases; ++x) {
        const std::int64_t corner = (plane * down.input + y - down.before) * across.input + x - across.before;
        const Range rows = is_real ? real_cells(down, shape_.down, y) : Range();
        const Range columns = real_cells(across, shape_.across, x);
        phases_.push_back({corner * input_pitch_, rows.begin, rows.end, columns.begin, columns.end});
      }
    }
  }
}

void WinogradTransforms::input(Range input_tiles, Range channels, Points to, const Frame& frame) const {
  const Geometry& geometry = shape_.geometry;
  const std::int64_t row_pitch = geometry.axes[1].input * input_pitch_;
  TileSource source = {.row_stride = geometry.axes[0].input_step * shape_.down.dilation * row_pitch,
                       .column_stride = geometry.axes[1].input_step * shape_.across.dilation * input_pitch_,
                       .phase_count = shape_.input_phases(),
                       .adjoining = input_pitch_ == channels.size() ? neighbouring_phases(shape_) : 1,
                       .zeros = zeros_.data()};
  const std::int64_t image_pitch = shape_.planes.input * geometry.input_pixels() * input_pitch_;
  const std::int64_t sheets = shape_.sheets_per_image();
  const std::int64_t across = shape_.across.input_tiles();
  for_each_period(input_tiles, shape_.down.input_tiles() * across, [&](std::int64_t sheet, Range tiles) {
    source.image = frame.at(input_.buffer, input_.offset + sheet / sheets * image_pitch + channels.begin);
    source.phases = &phases_[sheet % sheets * source.phase_count];
    form_.transform_input(source, {tiles.begin, tiles.size(), across, channels.size(), to.data,
                                   to.point_stride, to.tile_stride});
    to.data += tiles.size() * to.tile_stride;
  });
}

void WinogradTransforms::output(Range tiles, std::int64_t phase, Range columns, Points from,
                                const Frame& frame) const {
  const SlidingAxis& down = shape_.geometry.axes[0];
  const SlidingAxis& across = shape_.geometry.axes[1];
  const std::int64_t y_step = down.output_step() * shape_.down.dilation;
  const std::int64_t x_step = across.output_step() * shape_.across.dilation;
  TileTarget target = {.pitch = output_pitch_, .row_step = y_step * across.output, .column_step = x_step};
  for_each_period(tiles, shape_.tiles_per_sheet(), [&](std::int64_t index, Range part) {
    const Sheet sheet = sheet_at(index);
    const std::int64_t y = sheet.y + phase / across.output_step();
    const std::int64_t x = sheet.x + phase % across.output_step();
    const std::int64_t corner = (sheet.plane * down.output + y) * across.output + x;
    target.result = frame.at(output_.buffer, output_.offset + corner * output_pitch_ + columns.begin);
    target.rows = ceil_div(down.output - y, y_step);
    target.columns = ceil_div(across.output - x, x_step);
    target.finish = epilogue_.finish(corner, columns.begin, frame);
    form_.transform_output({part.begin, part.size(), shape_.across.tiles, columns.size(), from.data,
                            from.point_stride, from.tile_stride},
                           target);
    from.data += part.size() * from.tile_stride;
  });
}

/// Goes through the pixels in runs that are as long as they can be.
void WinogradTransforms::run_rest_of_epilogue(Range tiles, Range columns, const Frame& frame) const {
  if (!epilogue_.has_rest() || shape_.is_interleaved()) {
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

void WinogradTransforms::add_last_step(Job& job) const {
  if (!epilogue_.has_rest() || !shape_.is_interleaved()) {
    return;
  }
  const std::int64_t outputs = shape_.geometry.outputs;
  const std::int64_t elements = element_count(output_.shape);
  const auto bytes = static_cast<double>(2 * elements * kFloatBytes);
  const auto body = [epilogue = epilogue_, outputs](Range pixels, const Frame& frame) {
    epilogue.run_rest(pixels, {0, outputs}, frame);
  };
  job.steps.push_back(
      shared_step(job.machine, job.machine.seconds_to_stream(bytes, bytes), {elements / outputs}, body));
}

double transform_seconds(const WinogradShape& shape, const Machine& machine) {
  const std::int64_t joined = neighbouring_phases(shape);
  const std::int64_t passes = shape.input_tiles_of({0, shape.tiles()}).size() * shape.input_phases() / joined;
  const auto input_passes = static_cast<double>(passes);
  const auto input_vectors = static_cast<double>(ceil_div(joined * shape.group_channels(), machine.lanes()));
  const auto output_vectors = static_cast<double>(shape.tiles() * shape.output_phases() *
                                                  ceil_div(shape.group_outputs(), machine.lanes()));
  const double per_vector = static_cast<double>(shape.points()) *
                                (2.5 + 0.3 * (shape.down.form.points() + shape.across.form.points())) +
                            12;
  const double vectors = input_passes * (input_vectors + 0.5) + output_vectors;
  return Machine::seconds_for_vectors(static_cast<double>(shape.geometry.groups) * per_vector * vectors);
}

}  // namespace strop::cpu
