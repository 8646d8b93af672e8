// Integer convolutions, and integer products with a constant matrix. As in direct.cpp, each output pixel is a
// row of a matrix product, whose left side is read in place through offsets.

#include <memory>

#include "base/arithmetic.h"
#include "cpu/tactics/integer_multiplier.h"
#include "cpu/tactics/panels.h"
#include "cpu/tactics/table.h"
#include "cpu/tactics/window_source.h"

namespace strop::cpu {
namespace {

constexpr BandHeights::Needs kByteBands = {
    .pixels_for_near_weights = 48, .pixels_for_far_weights = 192, .parts_of_cache = 32};

/// With this many pixels to a thread, each can read all the weights behind its arithmetic.
constexpr std::int64_t kPixelsThatHideBytes = 96;

/// How a convolution becomes products. Narrow groups merge, with idle weights between them, so that their
/// outputs fill a vector; and neighbouring taps make one segment where they lie side by side.
struct Division {
  std::int64_t merged_groups = 1;
  std::int64_t groups = 1;  ///< once merged
  std::int64_t channels = 1;
  std::int64_t outputs = 1;
  std::int64_t segment_taps = 1;

  Division(const Problem& problem, const Geometry& geometry)
      : merged_groups(geometry.groups_that_fill(problem.machine.lanes())),
        groups(geometry.groups / merged_groups),
        channels(geometry.channels / groups),
        outputs(geometry.outputs / groups) {
    const auto* conv = problem.node.as<op::IntegerConv>();
    if (conv != nullptr && !conv->window.empty() && conv->window.back().dilation == 1 && groups == 1) {
      segment_taps = conv->window.back().size;
    }
  }

  /// Otherwise the input is always staged, so that a segment's last quad can be read.
  bool has_whole_quads() const { return channels % kQuad == 0; }
  std::int64_t segment_terms() const { return round_up(segment_taps * channels, kQuad); }
};

class IntegerConvolution {
 public:
  IntegerConvolution(const Job& job, const Geometry& geometry, Dots dots)
      : geometry_(geometry),
        division_(job, geometry),
        source_(geometry, job.inputs[0], !division_.has_whole_quads()),
        zero_point_(job.inputs[2]),
        multiplier_(job, dots, segments(), division_.outputs) {
    const auto& [first, second, third] = geometry.axes;
    const std::int64_t pixels = geometry.positions_per_row();
    const std::int64_t row_bytes =
        first.input_step * source_.stride(0) + pixels * multiplier_.panels()[0].size();
    heights_ = BandHeights::of(geometry, packed_floats() * kFloatBytes, row_bytes, kByteBands, job.machine);
    for (std::int64_t row = 0; row < std::min(heights_.most, first.positions) && !pointwise_; ++row) {
      for (std::int64_t pixel = 0; pixel < pixels; ++pixel) {
        windows_.push_back(source_.offset_of(row * first.input_step,
                                             pixel / third.positions * second.input_step,
                                             pixel % third.positions * third.input_step));
      }
    }
  }

  std::int64_t packed_floats() const { return division_.groups * multiplier_.packed_floats(); }
  std::int64_t efficient_rows() const { return heights_.efficient; }

  /// The panels of all groups, one group after another.
  std::int64_t panel_count() const { return division_.groups * std::ssize(multiplier_.panels()); }

  std::size_t scratch_bytes() const {
    return staging_offset() + source_.scratch_elements(heights_.most) + kQuad;
  }

  void pack(const ByteMatrix& weights, float* packed) const {
    for (std::int64_t group = 0; group < division_.groups; ++group) {
      ByteMatrix own = weights.columns_in(group * division_.outputs, division_.outputs);
      std::vector<std::uint8_t> spread;
      if (division_.merged_groups > 1 || (geometry_.taps() > 1 && !division_.has_whole_quads())) {
        spread = spread_out(own);
        own.data = spread.data();
        own.rows = multiplier_.depth();
        own.row_stride = own.columns;
      }
      multiplier_.pack(own, packed + group * multiplier_.packed_floats());
    }
  }

  void run(Range rows, Range panels, const float* weights, const Frame& frame) const {
    for_each_block(rows, heights_.most, [&](Range band) { run_band(band, panels, weights, frame); });
  }

 private:
  std::vector<Segment> segments() const {
    std::vector<Segment> taps;
    geometry_.for_each_tap({0, 0, 0}, [&](const Tap& a, const Tap& b, const Tap& c) {
      taps.push_back({source_.offset_of(a.offset, b.offset, c.offset), division_.channels});
    });
    if (division_.has_whole_quads()) {
      return cut_segments(taps, {0, depth_of(taps)});
    }
    std::vector<Segment> runs;
    for (std::size_t tap = 0; tap < taps.size(); tap += division_.segment_taps) {
      runs.push_back({taps[tap].offset, division_.segment_taps * division_.channels});
    }
    return runs;
  }

  /// A merged group's weights with a row for each term that is read. Idle ones hold their zero points.
  std::vector<std::uint8_t> spread_out(const ByteMatrix& weights) const {
    const std::int64_t channels = division_.channels / division_.merged_groups;
    const std::int64_t outputs = division_.outputs / division_.merged_groups;
    std::vector<std::uint8_t> spread(multiplier_.depth() * weights.columns);
    for (std::int64_t column = 0; column < weights.columns; ++column) {
      for (std::int64_t term = 0; term < multiplier_.depth(); ++term) {
        spread[term * weights.columns + column] = weights.zero_points[column * weights.zero_point_stride];
      }
      for (std::int64_t row = 0; row < weights.rows; ++row) {
        const std::int64_t tap = row / channels;
        const std::int64_t term = tap / division_.segment_taps * division_.segment_terms() +
                                  tap % division_.segment_taps * division_.channels +
                                  column / outputs * channels + row % channels;
        spread[term * weights.columns + column] = weights.data[row * weights.row_stride + column];
      }
    }
    return spread;
  }

  /// Scratch holds the multiplier's own, a band's window offsets, and the padded input.
  std::int64_t band_pixels() const { return heights_.most * geometry_.positions_per_row(); }
  std::size_t table_offset() const {
    return round_up(multiplier_.scratch_floats(band_pixels()), kFloatsPerLine) * sizeof(float);
  }
  std::size_t staging_offset() const {
    return table_offset() + round_up(band_pixels(), 8) * sizeof(std::int64_t);
  }

  const std::int64_t* list_windows(Range band, const Frame& frame) const {
    const SlidingAxis& axis = geometry_.axes[0];
    if (geometry_.batch == 1 || band.begin % axis.positions + band.size() <= axis.positions) {
      return windows_.data();
    }
    auto* const table = reinterpret_cast<std::int64_t*>(frame.scratch + table_offset());
    std::int64_t* next = table;
    std::int64_t start = 0;
    geometry_.for_each_image(band, [&](std::int64_t /*image*/, Range positions) {
      next = std::transform(windows_.begin(),
                            windows_.begin() + positions.size() * geometry_.positions_per_row(), next,
                            [=](std::int64_t x) { return start + x; });
      start += source_.image_stride() - positions.begin * axis.input_step * source_.stride(0);
    });
    return table;
  }

  void run_band(Range band, Range panels, const float* weights, const Frame& frame) const {
    auto* const staging = reinterpret_cast<std::uint8_t*>(frame.scratch + staging_offset());
    const std::uint8_t* input = source_.open(band, frame, staging, *frame.at<std::uint8_t>(zero_point_));
    IntegerMultiplier::Rows left = {.stride = source_.stride(geometry_.rank - 1),
                                    .offsets = pointwise_ ? nullptr : list_windows(band, frame),
                                    .rows = geometry_.pixels_of(band)};
    const bool wraps = division_.groups == 1 && heights_.most < geometry_.rows();
    for_each_period(panels, std::ssize(multiplier_.panels()), [&](std::int64_t group, Range own_panels) {
      const float* packed = weights + group * multiplier_.packed_floats();
      left.a = input + group * division_.channels;
      left.first_column = group * division_.outputs;
      multiplier_.multiply(left, own_panels, packed,
                           packed + multiplier_.start_of(wraps ? own_panels.begin : own_panels.end), frame,
                           reinterpret_cast<float*>(frame.scratch));
    });
  }

  Geometry geometry_;
  bool pointwise_ = geometry_.is_pointwise();
  Division division_;
  WindowSource<std::uint8_t> source_;
  Layout zero_point_;
  IntegerMultiplier multiplier_;
  std::vector<std::int64_t> windows_;  ///< where those of a band within one image start
  BandHeights heights_;
};

std::optional<Cost> assess_integer_direct(const Problem& problem, Dots dots) {
  const Node& node = problem.node;
  const bool suits = is_integer_product_of(node, DType::u8) && has_fixed_weights(node);
  const std::optional<Geometry> geometry = suits ? Geometry::of_any_type(node) : std::nullopt;
  if (!geometry) {
    return std::nullopt;
  }
  const Machine& machine = problem.machine;
  const Division division(problem, *geometry);
  const std::int64_t quads = geometry->taps() / division.segment_taps * division.segment_terms() / kQuad;
  const std::int64_t vectors = division.groups * ceil_div(division.outputs, machine.lanes());
  const std::int64_t pixels = geometry->positions();
  const auto weight_bytes = static_cast<double>(quads * vectors * machine.lanes() * kQuad);
  return Cost{
      overlapped_seconds(integer_seconds(dots, pixels * division.groups, vectors / division.groups, quads),
                         machine.seconds_to_stream(weight_bytes, problem.model_bytes))};
}

void prepare_integer_direct(Job& job, Dots dots) {
  const Geometry geometry = *Geometry::of_any_type(job.node);
  const auto convolution = std::make_shared<const IntegerConvolution>(job, geometry, dots);
  const float* weights =
      job.pack(panel_form(job.node, dots), convolution->packed_floats(),
               [&](float* packed) { convolution->pack(fixed_weights_of(job.node), packed); });
  const std::int64_t weight_bytes = convolution->packed_floats() * kFloatBytes;
  const bool weights_outweigh_input = geometry.positions() < kPixelsThatHideBytes * job.machine.threads &&
                                      weight_bytes > element_count(job.inputs[0].shape);
  const TaskGrid grid = TaskGrid::over(geometry.rows(), convolution->panel_count(), weights_outweigh_input,
                                       assess_integer_direct(job, dots)->seconds, job.machine);
  const auto body = [=](Range rows, Range panels, const Frame& frame) {
    convolution->run(rows, panels, weights, frame);
  };
  Step step = grid.step(body, convolution->scratch_bytes());
  step.bands = geometry.bands();
  step.bands->efficient_rows = convolution->efficient_rows();
  step.bands->weight_bytes = weight_bytes;
  step.bands->run = [=](Range rows, const Frame& frame) { body(rows, {0, grid.panels}, frame); };
  job.steps.push_back(std::move(step));
}

}  // namespace

void add_integer_direct_tactics(std::vector<Tactic>& table, Isa isa) {
  add_for_each_dots(table, all_dots(isa), "integer_direct", Access::pitched, assess_integer_direct,
                    prepare_integer_direct);
}

}  // namespace strop::cpu
