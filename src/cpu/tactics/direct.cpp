// Convolutions, transposed convolutions and products with a constant matrix, computed as they are defined.
// Each output pixel is a row of a matrix product, whose left side is read in place through offsets.

#include <fmt/core.h>

#include <cmath>
#include <memory>

#include "base/arithmetic.h"
#include "cpu/tactics/epilogue.h"
#include "cpu/tactics/multiplier.h"
#include "cpu/tactics/panels.h"
#include "cpu/tactics/table.h"
#include "cpu/tactics/window_source.h"

namespace strop::cpu {
namespace {

constexpr BandHeights::Needs kFloatBands = {
    .pixels_for_near_weights = 24, .pixels_for_far_weights = 96, .parts_of_cache = 16};

/// With this many pixels to a thread, each can read all the weights behind its arithmetic.
constexpr std::int64_t kPixelsThatHideWeights = 64;

/// Tables of rows come in multiples of this, which fill cache lines.
constexpr std::int64_t kRowsInTable = 8;

/// How many groups are computed as one, with zeros between their weights, so that their outputs fill a
/// vector.
std::int64_t groups_to_merge(const Geometry& geometry, Method method, const Machine& machine) {
  return method == Method::dots ? 1 : geometry.groups_that_fill(machine.lanes());
}

class DirectConvolution {
 public:
  DirectConvolution(const Job& job, const Geometry& geometry, Method method)
      : geometry_(geometry),
        source_(geometry, job.inputs[0]),
        output_(job.outputs[0]),
        output_pitch_(*output_.pitch()),
        epilogue_(job),
        merged_groups_(groups_to_merge(geometry, method, job.machine)),
        groups_(geometry.groups / merged_groups_),
        group_channels_(geometry.channels / groups_),
        group_outputs_(geometry.outputs / groups_) {
    for (std::int64_t index = 0; index < geometry.phase_count(); ++index) {
      add_phase(geometry.phase(index), method, job.machine);
    }
    const std::int64_t pixels = geometry.positions_per_row();
    const std::int64_t prepared = multiplier_floats(kRowsInTable * pixels) / kRowsInTable;
    const std::int64_t row_bytes =
        kFloatBytes * (std::max(geometry.axes[0].input_step * source_.stride(0), prepared) +
                       pixels * phases_[0].multiplier->panels()[0].size());
    heights_ = BandHeights::of(geometry, packed_floats_ * kFloatBytes, row_bytes, kFloatBands, job.machine);
  }

  std::int64_t packed_floats() const { return packed_floats_; }
  std::int64_t efficient_rows() const { return heights_.efficient; }

  /// The panels of all groups, one group after another.
  std::int64_t panel_count() const { return groups_ * std::ssize(group_panels()); }

  std::size_t scratch_bytes() const {
    return staging_offset() + source_.scratch_elements(heights_.most) * sizeof(float);
  }

  void pack(const MatrixView& weights, float* packed) const {
    for (const Phase& phase : phases_) {
      for (std::int64_t group = 0; group < groups_; ++group) {
        const auto columns = [&](Range range, std::int64_t width, float* to) {
          copy_columns(weights, phase, shifted(range, group * group_outputs_), width, to);
        };
        phase.multiplier->pack(std::cref(columns), packed + start_of(phase, group));
      }
    }
  }

  void run(Range rows, Range panels, const float* weights, const Frame& frame) const {
    for_each_block(rows, heights_.most, [&](Range band) { run_band(band, panels, weights, frame); });
  }

 private:
  /// The outputs that share a set of taps.
  struct Phase {
    std::int64_t row_phase = 0;
    std::vector<std::int64_t> taps;  ///< by their place among the weights
    std::unique_ptr<Multiplier> multiplier;
    std::int64_t first_float = 0;
    /// For each pixel of a row: where its window starts, and which output pixel of the row it is.
    std::vector<std::int64_t> windows;
    std::vector<std::int64_t> pixels;
  };

  const std::vector<Range>& group_panels() const { return phases_[0].multiplier->panels(); }

  void add_phase(const std::array<std::int64_t, 3>& phase, Method method, const Machine& machine) {
    const SlidingAxis& second = geometry_.axes[1];
    const SlidingAxis& third = geometry_.axes[2];
    Phase& added = phases_.emplace_back(Phase{.row_phase = phase[0], .first_float = packed_floats_});
    std::vector<Segment> segments;
    geometry_.for_each_tap(phase, [&](const Tap& a, const Tap& b, const Tap& c) {
      added.taps.push_back((a.index * second.size + b.index) * third.size + c.index);
      segments.push_back({source_.offset_of(a.offset, b.offset, c.offset), group_channels_});
    });
    if (segments.empty()) {
      segments = {{0, 1}};  // a term with a weight of zero, so that the epilogue still runs
    }
    added.multiplier = Multiplier::make(method, segments, group_outputs_, geometry_.positions(), machine);
    packed_floats_ += groups_ * added.multiplier->packed_floats();
    for (std::int64_t y = 0; y < second.positions_of(phase[1]); ++y) {
      for (std::int64_t x = 0; x < third.positions_of(phase[2]); ++x) {
        added.windows.push_back(source_.offset_of(0, y * second.input_step, x * third.input_step));
        added.pixels.push_back((y * second.output_step() + phase[1]) * third.output +
                               x * third.output_step() + phase[2]);
      }
    }
  }

  static std::int64_t start_of(const Phase& phase, std::int64_t group) {
    return phase.first_float + group * phase.multiplier->packed_floats();
  }

  void copy_columns(const MatrixView& weights, const Phase& phase, Range columns, std::int64_t width,
                    float* to) const {
    if (merged_groups_ > 1 || phase.taps.empty()) {
      std::fill_n(to, std::max<std::int64_t>(std::ssize(phase.taps) * group_channels_, 1) * width, 0.0F);
    }
    const std::int64_t channels = group_channels_ / merged_groups_;
    const std::int64_t outputs = columns.size() / merged_groups_;
    for (const std::int64_t tap : phase.taps) {
      const Range rows = {tap * channels, (tap + 1) * channels};
      if (merged_groups_ == 1) {
        pack_block(weights, rows, columns, width, to);
      } else {
        for (std::int64_t j = 0; j < columns.size(); ++j) {
          for (std::int64_t k = 0; k < channels; ++k) {
            to[(j / outputs * channels + k) * width + j] = weights.at(rows.begin + k, columns.begin + j);
          }
        }
      }
      to += group_channels_ * width;
    }
  }

  std::int64_t multiplier_floats(std::int64_t pixels) const {
    std::int64_t floats = 0;
    for (const Phase& phase : phases_) {
      floats = std::max(floats, phase.multiplier->scratch_floats(pixels));
    }
    return floats;
  }

  /// Scratch holds a band's window offsets, its output pixels, the multiplier's own, and the padded input.
  std::int64_t table_size() const {
    return round_up(heights_.most * geometry_.positions_per_row(), kRowsInTable);
  }
  std::size_t multiplier_offset() const { return 2 * table_size() * sizeof(std::int64_t); }
  std::size_t staging_offset() const {
    return multiplier_offset() + multiplier_floats(table_size()) * sizeof(float);
  }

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
    auto* const scratch = reinterpret_cast<float*>(frame.scratch + multiplier_offset());
    const Range pixels = geometry_.pixels_of(band);
    Product product = {
        .rows = pixels.size(), .a_stride = source_.stride(geometry_.rank - 1), .c_stride = output_pitch_};
    Range all_columns = {geometry_.outputs, 0};
    for (const Phase& phase : phases_) {
      if (!pointwise_) {
        list_rows(band, phase, frame, product);
      }
      if (product.rows == 0) {
        continue;
      }
      const Multiplier& multiplier = *phase.multiplier;
      for_each_period(panels, std::ssize(group_panels()), [&](std::int64_t group, Range own_panels) {
        const float* packed = weights + start_of(phase, group);
        product.a = input + group * group_channels_;
        multiplier.prepare(product, packed, scratch);
        for (std::int64_t panel = own_panels.begin; panel < own_panels.end; ++panel) {
          const Range columns = shifted(group_panels()[panel], group * group_outputs_);
          const Finish finish = epilogue_.finish(pixels.begin, columns.begin, frame);
          const bool wraps = panel + 1 == own_panels.end && groups_ * std::ssize(phases_) == 1 &&
                             heights_.most < geometry_.rows();
          product.c = frame.at(output_.buffer, output_.offset + pixels.begin * output_pitch_ + columns.begin);
          product.finish = &finish;
          product.upcoming = packed + multiplier.start_of(wraps ? own_panels.begin : panel + 1);
          multiplier.multiply(product, panel, packed, scratch);
          all_columns = {std::min(all_columns.begin, columns.begin), columns.end};
        }
      });
    }
    epilogue_.run_rest(pixels, all_columns, frame);
  }

  Geometry geometry_;
  bool pointwise_ = geometry_.is_pointwise();
  WindowSource<float> source_;
  Layout output_;
  std::int64_t output_pitch_;
  Epilogue epilogue_;
  std::int64_t merged_groups_;
  std::int64_t groups_;  ///< once merged
  std::int64_t group_channels_;
  std::int64_t group_outputs_;

  std::vector<Phase> phases_;
  std::int64_t packed_floats_ = 0;
  BandHeights heights_;
};

std::optional<Cost> assess_direct(const Problem& problem, Method method) {
  const Node& node = problem.node;
  const std::optional<Geometry> geometry = Geometry::of(node);
  const bool needs_constant =
      node.as<op::MatMul>() != nullptr || (method != Method::panels && method != Method::dots);
  if (!geometry || node.as<op::Pool>() != nullptr || (needs_constant && !node.inputs[1]->constant)) {
    return std::nullopt;
  }
  const Machine& machine = problem.machine;
  const std::int64_t groups = geometry->groups / groups_to_merge(*geometry, method, machine);
  const std::int64_t outputs = geometry->outputs / groups;
  const std::int64_t taps = ceil_div(geometry->taps(), geometry->phase_count());
  const std::int64_t depth = taps * geometry->channels / groups;
  if (!is_worthwhile(method, depth, outputs, machine)) {
    return std::nullopt;
  }
  const SlidingAxis& inner = geometry->axes[geometry->rank - 1];
  const bool taps_join = groups == 1 && inner.span <= inner.size;
  const std::int64_t segments = taps_join ? ceil_div(taps, ceil_div(inner.size, inner.output_step())) : taps;
  const auto rows = static_cast<double>(geometry->positions());
  const double arithmetic = product_seconds(method, rows, depth, segments, outputs, machine);
  const std::int64_t width = method == Method::dots ? outputs : round_up(outputs, machine.lanes());
  const double streaming = machine.seconds_to_stream(
      static_cast<double>(depth * width * weight_bytes(method)), problem.model_bytes);
  const double seconds =
      static_cast<double>(groups * geometry->phase_count()) * overlapped_seconds(arithmetic, streaming);
  // Pairing gathers whole windows, as an im2col buffer would.
  return Cost{seconds,
              method == Method::paired ? static_cast<std::size_t>(machine.l2_bytes * machine.threads) : 0};
}

/// The packed weights: constants are packed now, and others by a step of every run.
Layout packed_weights(Job& job, const Geometry& geometry, Method method,
                      const std::shared_ptr<const DirectConvolution>& convolution) {
  const std::int64_t count = convolution->packed_floats();
  if (job.node.inputs[1]->constant) {
    const std::string form = fmt::format("direct {}{}", static_cast<int>(method), geometry.tap_pattern());
    const auto fill = [&](float* packed) { convolution->pack(weight_matrix(job.node), packed); };
    return job.adopt(job.pack(form, count, fill), {count});
  }
  Layout packed = job.temporary({count});
  job.steps.push_back({.run = [=, weights = job.inputs[1]](std::int64_t /*task*/, const Frame& frame) {
    convolution->pack({frame.at(weights), *weights.pitch(), 1}, frame.at(packed));
  }});
  return packed;
}

void prepare_direct(Job& job, Method method) {
  const Geometry geometry = *Geometry::of(job.node);
  const auto convolution = std::make_shared<const DirectConvolution>(job, geometry, method);
  const Layout weights = packed_weights(job, geometry, method, convolution);

  const bool weights_outweigh_input = geometry.positions() < kPixelsThatHideWeights * job.machine.threads &&
                                      convolution->packed_floats() > element_count(job.inputs[0].shape);
  const TaskGrid grid = TaskGrid::over(geometry.rows(), convolution->panel_count(), weights_outweigh_input,
                                       assess_direct(job, method)->seconds, job.machine);
  const auto body = [=](Range rows, Range panels, const Frame& frame) {
    convolution->run(rows, panels, frame.at(weights), frame);
  };
  Step step = grid.step(body, convolution->scratch_bytes());
  step.bands = geometry.bands();
  if (step.bands) {
    step.bands->efficient_rows = convolution->efficient_rows();
    step.bands->weight_bytes = convolution->packed_floats() * kFloatBytes;
    step.bands->run = [=](Range rows, const Frame& frame) { body(rows, {0, grid.panels}, frame); };
  }
  job.steps.push_back(std::move(step));
}

}  // namespace

void add_direct_tactics(std::vector<Tactic>& table, Isa isa) {
  for (const Method method : {Method::panels, Method::dots, Method::paired, Method::bf16, Method::int16,
                              Method::bf16_weights, Method::fp16_weights}) {
    if (is_available(method, isa)) {
      table.push_back(tactic_by(method, "direct", assess_direct, prepare_direct));
    }
  }
}

}  // namespace strop::cpu
