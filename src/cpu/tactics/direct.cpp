// Convolutions, transposed convolutions and products with a constant matrix, computed as they are defined.
// Each output pixel is a row of a matrix product, whose left side is read in place through offsets.

#include <fmt/core.h>

#include <cmath>
#include <memory>

#include "base/arithmetic.h"
#include "cpu/knob.h"
#include "cpu/tactics/epilogue.h"
#include "cpu/tactics/panels.h"
#include "cpu/tactics/table.h"
#include "cpu/tactics/window_source.h"

namespace strop::cpu {
namespace {

/// Which way vectors run: across the outputs, or, where those are too few, along the sum.
enum class Vectors : std::uint8_t { across_outputs, along_sum };

constexpr std::int64_t kMostOutputsForDots = 40;

/// How many groups are computed as one, with zeros between their weights, so that their outputs fill a
/// vector.
std::int64_t groups_to_merge(const Geometry& geometry, Vectors vectors, const Machine& machine) {
  std::int64_t count =
      vectors == Vectors::along_sum ? 1 : machine.lanes() / (geometry.outputs / geometry.groups);
  while (count > 1 && geometry.groups % count != 0) {
    --count;
  }
  return std::max<std::int64_t>(count, 1);
}

class DirectConvolution {
 public:
  DirectConvolution(const Job& job, const Geometry& geometry, Vectors vectors)
      : geometry_(geometry),
        vectors_(vectors),
        kernels_(kernels<ProductKernels>(job.machine.isa)),
        source_(geometry, job.inputs[0]),
        output_(job.outputs[0]),
        output_pitch_(*output_.pitch()),
        epilogue_(job),
        merged_groups_(groups_to_merge(geometry, vectors, job.machine)),
        group_channels_(geometry.channels / geometry.groups * merged_groups_) {
    cut_panels(job.machine);
    for (std::int64_t index = 0; index < geometry.phase_count(); ++index) {
      add_phase(geometry.phase(index), job.machine);
    }
    // A band's input stays in cache while the panels pass; but each band streams all the weights again.
    const std::int64_t row_bytes = geometry.axes[0].input_step * source_.stride(0) * 4 +
                                   geometry.positions_per_row() * panels_.front().width * 4;
    const bool weights_stay = packed_floats_ * 4 < job.machine.l2_bytes / 4;
    efficient_rows_ = ceil_div(weights_stay ? 24 : 96, geometry.positions_per_row());
    band_rows_ = std::min(std::max(job.machine.l2_bytes / knob("BAND", 3) / row_bytes, efficient_rows_),
                          geometry.rows());
    band_rows_ =
        std::min(band_rows_, std::max<std::int64_t>(knob("BANDPX", 1024) / geometry.positions_per_row(), 1));
  }

  std::int64_t packed_floats() const { return packed_floats_; }
  std::int64_t panel_count() const { return std::ssize(panels_); }
  std::int64_t efficient_rows() const { return efficient_rows_; }

  std::size_t scratch_bytes() const {
    return staging_offset() + source_.scratch_floats(band_rows_) * sizeof(float);
  }

  void pack(const MatrixView& weights, float* packed) const {
    for (const Phase& phase : phases_) {
      for (const Panel& panel : panels_) {
        pack_panel(weights, phase, panel, packed + start_of(phase, panel));
      }
    }
  }

  void run(Range rows, Range panels, const float* weights, const Frame& frame) const {
    for_each_block(rows, band_rows_, [&](Range band) { run_band(band, panels, weights, frame); });
  }

 private:
  struct Panel {
    Range columns;
    std::int64_t first_channel = 0;
    std::int64_t width = 0;         ///< of the packed form
    std::int64_t width_before = 0;  ///< of all earlier panels
  };

  /// The outputs that share a set of taps.
  struct Phase {
    std::int64_t row_phase = 0;
    std::vector<std::int64_t> taps;  ///< by their place among the weights; -1 for one of zeros
    DepthBlocks blocks;
    std::int64_t first_float = 0;
    /// For each pixel of a row: where its window starts, and which output pixel of the row it is.
    std::vector<std::int64_t> windows;
    std::vector<std::int64_t> pixels;
  };

  void cut_panels(const Machine& machine) {
    const std::int64_t group_outputs = geometry_.outputs / geometry_.groups * merged_groups_;
    const bool dots = vectors_ == Vectors::along_sum;
    const std::vector<Range> pieces =
        dots ? std::vector{Range{0, group_outputs}} : cut_into_panels(group_outputs, machine);
    for (std::int64_t group = 0; group < geometry_.groups / merged_groups_; ++group) {
      for (const Range& piece : pieces) {
        const std::int64_t first = group * group_outputs;
        const std::int64_t width = dots ? piece.size() : round_up(piece.size(), machine.lanes());
        panels_.push_back(
            {{first + piece.begin, first + piece.end}, group * group_channels_, width, packed_width_});
        packed_width_ += width;
      }
    }
  }

  void add_phase(const std::array<std::int64_t, 3>& phase, const Machine& machine) {
    const auto& [first, second, third] = geometry_.axes;
    std::vector<std::int64_t> taps;
    std::vector<Segment> segments;
    for (const Tap& a : first.phases[phase[0]]) {
      for (const Tap& b : second.phases[phase[1]]) {
        for (const Tap& c : third.phases[phase[2]]) {
          taps.push_back((a.index * second.size + b.index) * third.size + c.index);
          segments.push_back({window_offset(a.offset, b.offset, c.offset), group_channels_});
        }
      }
    }
    if (taps.empty()) {
      taps = {-1};
      segments = {{0, group_channels_}};
    }
    Phase& added =
        phases_.emplace_back(Phase{phase[0], taps, DepthBlocks(segments, machine), packed_floats_});
    packed_floats_ += added.blocks.depth() * packed_width_;
    for (std::int64_t y = 0; y < second.positions_of(phase[1]); ++y) {
      for (std::int64_t x = 0; x < third.positions_of(phase[2]); ++x) {
        added.windows.push_back(window_offset(0, y * second.input_step, x * third.input_step));
        added.pixels.push_back((y * second.output_step() + phase[1]) * third.output +
                               x * third.output_step() + phase[2]);
      }
    }
  }

  std::int64_t window_offset(std::int64_t first, std::int64_t second, std::int64_t third) const {
    return first * source_.stride(0) + second * source_.stride(1) + third * source_.stride(2);
  }

  static std::int64_t start_of(const Phase& phase, const Panel& panel) {
    return phase.first_float + phase.blocks.depth() * panel.width_before;
  }

  void pack_panel(const MatrixView& weights, const Phase& phase, const Panel& panel, float* to) const {
    const std::int64_t channels = group_channels_ / merged_groups_;
    const std::int64_t outputs = panel.columns.size() / merged_groups_;
    const std::int64_t depth = phase.blocks.depth();
    if (merged_groups_ > 1 || phase.taps.front() < 0) {
      std::fill_n(to, depth * panel.width, 0.0F);
    }
    for (std::int64_t i = 0; i < std::ssize(phase.taps) && phase.taps[i] >= 0; ++i) {
      const Range rows = {phase.taps[i] * channels, (phase.taps[i] + 1) * channels};
      if (vectors_ == Vectors::along_sum) {
        for (std::int64_t j = 0; j < outputs; ++j) {
          const std::int64_t column = panel.columns.begin + j;
          pack_block(weights.transposed(), {column, column + 1}, rows, channels,
                     to + j * depth + i * channels);
        }
      } else if (merged_groups_ == 1) {
        pack_block(weights, rows, panel.columns, panel.width, to + i * channels * panel.width);
      } else {
        for (std::int64_t j = 0; j < panel.columns.size(); ++j) {
          float* column = to + (i * group_channels_ + j / outputs * channels) * panel.width + j;
          for (std::int64_t k = 0; k < channels; ++k) {
            column[k * panel.width] = weights.at(rows.begin + k, panel.columns.begin + j);
          }
        }
      }
    }
  }

  /// Scratch holds a band's window offsets, its output pixels, and then its padded input.
  std::int64_t table_size() const { return round_up(band_rows_ * geometry_.positions_per_row(), 8); }
  std::size_t staging_offset() const { return 2 * table_size() * sizeof(std::int64_t); }

  /// Lists the windows of a band and, where there are several phases, the pixels that they yield.
  void list_rows(Range band, const Phase& phase, const Frame& frame, Product& product) const {
    const SlidingAxis& axis = geometry_.axes[0];
    const std::int64_t row_step = axis.input_step * source_.stride(0);
    auto* windows = reinterpret_cast<std::int64_t*>(frame.scratch);
    std::int64_t* pixels = windows + table_size();
    const bool scattered = phases_.size() > 1;
    product.a_offsets = windows;
    product.c_rows = scattered ? pixels : nullptr;

    const std::int64_t row_pixels = geometry_.axes[1].output * geometry_.axes[2].output;
    const std::int64_t first_pixel = geometry_.pixels_of(band).begin;
    std::int64_t row_start = 0;
    geometry_.for_each_image(band, [&](std::int64_t image, Range positions) {
      const std::int64_t next_image = row_start + source_.image_stride() - positions.begin * row_step;
      const std::int64_t end = std::min(positions.end, axis.positions_of(phase.row_phase));
      for (std::int64_t row = positions.begin; row < end; ++row, row_start += row_step) {
        windows =
            std::ranges::transform(phase.windows, windows, [=](std::int64_t x) { return row_start + x; }).out;
        if (scattered) {
          const std::int64_t start =
              (image * axis.output + row * axis.output_step() + phase.row_phase) * row_pixels - first_pixel;
          pixels =
              std::ranges::transform(phase.pixels, pixels, [=](std::int64_t x) { return start + x; }).out;
        }
      }
      row_start = next_image;
    });
    product.rows = windows - product.a_offsets;
  }

  void run_band(Range band, Range panels, const float* weights, const Frame& frame) const {
    const float* input =
        source_.open(band, frame, reinterpret_cast<float*>(frame.scratch + staging_offset()));
    const Range pixels = geometry_.pixels_of(band);
    Product product = {
        .rows = pixels.size(), .a_stride = source_.stride(geometry_.rank - 1), .c_stride = output_pitch_};
    for (const Phase& phase : phases_) {
      if (!pointwise_) {
        list_rows(band, phase, frame, product);
      }
      for (std::int64_t index = panels.begin; index < panels.end && product.rows > 0; ++index) {
        const Panel& panel = panels_[index];
        const Finish finish = epilogue_.finish(pixels.begin, panel.columns.begin, frame);
        product.columns = panel.columns.size();
        product.a = input + panel.first_channel;
        product.b = weights + start_of(phase, panel);
        product.c =
            frame.at(output_.buffer, output_.offset + pixels.begin * output_pitch_ + panel.columns.begin);
        product.finish = &finish;
        if (vectors_ == Vectors::along_sum) {
          product.b_stride = phase.blocks.depth();
          product.segments = phase.blocks.segments().data();
          product.segment_count = std::ssize(phase.blocks.segments());
          kernels_.multiply_by_dots(product);
        } else {
          const Phase& next_phase = &phase != &phases_.back() ? *(&phase + 1) : phases_.front();
          product.b_stride = panel.width;
          product.upcoming = weights + (index + 1 < panels.end ? start_of(phase, panels_[index + 1])
                                                               : start_of(next_phase, panels_[panels.begin]));
          phase.blocks.multiply(product, kernels_);
        }
      }
    }
    epilogue_.run_rest(pixels, {panels_[panels.begin].columns.begin, panels_[panels.end - 1].columns.end},
                       frame);
  }

  Geometry geometry_;
  bool pointwise_ = geometry_.is_pointwise();
  Vectors vectors_;
  const ProductKernels& kernels_;
  WindowSource source_;
  Layout output_;
  std::int64_t output_pitch_;
  Epilogue epilogue_;
  std::int64_t merged_groups_;
  std::int64_t group_channels_;
  std::vector<Panel> panels_;
  std::vector<Phase> phases_;
  std::int64_t packed_width_ = 0;
  std::int64_t packed_floats_ = 0;
  std::int64_t efficient_rows_ = 1;
  std::int64_t band_rows_ = 1;
};

std::optional<Cost> assess_direct(const Problem& problem, Vectors vectors) {
  const Node& node = problem.node;
  const std::optional<Geometry> geometry = Geometry::of(node);
  if (!geometry || node.as<op::Pool>() != nullptr ||
      (node.as<op::MatMul>() != nullptr && !node.inputs[1]->constant)) {
    return std::nullopt;
  }
  const Machine& machine = problem.machine;
  const std::int64_t groups = geometry->groups / groups_to_merge(*geometry, vectors, machine);
  const std::int64_t outputs = geometry->outputs / groups;
  if (vectors == Vectors::along_sum && outputs > kMostOutputsForDots) {
    return std::nullopt;
  }
  const std::int64_t taps = ceil_div(geometry->taps(), geometry->phase_count());
  const SlidingAxis& inner = geometry->axes[geometry->rank - 1];
  const bool taps_join = groups == 1 && inner.span <= inner.size;
  const std::int64_t segments = taps_join ? ceil_div(taps, ceil_div(inner.size, inner.output_step())) : taps;
  const std::int64_t depth = taps * geometry->channels / groups;
  const auto rows = static_cast<double>(geometry->batch * geometry->output_pixels());
  double arithmetic = product_seconds(rows, depth, segments, outputs, machine);
  std::int64_t packed_outputs = round_up(outputs, machine.lanes());
  if (vectors == Vectors::along_sum) {
    const auto steps = static_cast<double>(segments * ceil_div(depth / segments, machine.lanes()));
    const double step = std::max(1.3 * static_cast<double>(outputs), rows < 4 ? 8 : 2.5);
    arithmetic = Machine::seconds_for_vectors(rows * (steps * step + 12.0 * static_cast<double>(outputs)));
    packed_outputs = outputs;
  }
  const auto bytes = static_cast<double>(depth * geometry->phase_count() * packed_outputs * 4);
  return Cost{static_cast<double>(groups) *
              overlapped_seconds(arithmetic, machine.seconds_to_stream(bytes, problem.model_bytes))};
}

/// The packed weights: constants are packed now, and others by a step of every run.
Layout packed_weights(Job& job, const Geometry& geometry, Vectors vectors,
                      const std::shared_ptr<const DirectConvolution>& convolution) {
  const std::int64_t count = convolution->packed_floats();
  if (const std::optional<Tensor>& constant = job.node.inputs[1]->constant) {
    const std::string form = (vectors == Vectors::along_sum ? "columns" : "panels") + geometry.tap_pattern();
    const auto fill = [&](float* packed) {
      convolution->pack(weight_matrix(job.node, constant->values<const float>().data()), packed);
    };
    return job.adopt(job.pack(form, count, fill), {count});
  }
  Layout packed = job.temporary({count});
  job.steps.push_back({.run = [=, weights = job.inputs[1]](std::int64_t /*task*/, const Frame& frame) {
    convolution->pack({frame.at(weights), *weights.pitch(), 1}, frame.at(packed));
  }});
  return packed;
}

void prepare_direct(Job& job, Vectors vectors) {
  const Geometry geometry = *Geometry::of(job.node);
  const auto convolution = std::make_shared<const DirectConvolution>(job, geometry, vectors);
  const Layout weights = packed_weights(job, geometry, vectors, convolution);

  const bool weights_outweigh_input =
      convolution->packed_floats() > knob("WOI", 2) * element_count(job.inputs[0].shape);
  const TaskGrid grid = TaskGrid::over(geometry.rows(), convolution->panel_count(), weights_outweigh_input,
                                       assess_direct(job, vectors)->seconds, job.machine);
  Step step = {
      .tasks = grid.tasks(), .scratch_bytes = convolution->scratch_bytes(), .bands = geometry.bands()};
  step.run = [=](std::int64_t task, const Frame& frame) {
    convolution->run(grid.rows_of(task), grid.panels_of(task), frame.at(weights), frame);
  };
  if (step.bands) {
    step.bands->efficient_rows = convolution->efficient_rows();
    step.bands->weight_bytes = convolution->packed_floats() * 4;
    step.bands->run = [=](Range rows, const Frame& frame) {
      convolution->run(rows, {0, grid.panels}, frame.at(weights), frame);
    };
  }
  job.steps.push_back(std::move(step));
}

}  // namespace

void add_direct_tactics(std::vector<Tactic>& table) {
  for (const Vectors vectors : {Vectors::across_outputs, Vectors::along_sum}) {
    table.push_back({vectors == Vectors::along_sum ? "direct_dots" : "direct", Access::pitched,
                     [=](const Problem& problem) { return assess_direct(problem, vectors); },
                     [=](Job& job) { prepare_direct(job, vectors); }});
  }
}

}  // namespace strop::cpu
