// Windows over bytes that treat every channel alone, along two axes at most: depthwise convolutions and max
// pooling.

#include <fmt/core.h>

#include <bit>
#include <memory>
#include <set>

#include "base/arithmetic.h"
#include "cpu/tactics/geometry.h"
#include "cpu/tactics/integer_epilogue.h"
#include "cpu/tactics/integer_method.h"
#include "cpu/tactics/table.h"
#include "cpu/tactics/tasks.h"
#include "graph/query.h"

namespace strop::cpu {
namespace {

/// The input lines that a group of neighbouring output lines reads, four to a quad. The group is as large as
/// can be without needing more quads than one line does.
struct LineGroup {
  std::int64_t lines = 0;
  std::vector<std::int64_t> cells;  ///< from the start of the first line's window

  explicit LineGroup(const SlidingAxis& axis) {
    for (std::set<std::int64_t> wanted; lines < kQuad; ++lines) {
      for (const Tap& tap : axis.phases[0]) {
        wanted.insert(lines * axis.input_step + tap.offset);
      }
      if (std::ssize(wanted) > round_up(axis.size, kQuad)) {
        break;
      }
      cells.assign(wanted.begin(), wanted.end());
    }
  }

  std::int64_t quads() const { return ceil_div(std::ssize(cells), kQuad); }
};

/// Weights less their zero points may not fit int8, and are then the sum of several parts that do.
std::int64_t weight_parts(const Node& node) {
  if (has_symmetric_weights(node)) {
    return 1;
  }
  const ByteMatrix weights = fixed_weights_of(node);
  const std::uint8_t lowest = weights.is_signed ? 0x80 : 0;
  const std::span zero_points(weights.zero_points, node.inputs[3]->constant->byte_size());
  return std::ranges::count(zero_points, lowest) > 0 ? 3 : 2;
}

/// Interleaves a stretch of a group's input lines into scratch memory, with their padding, and computes the
/// group's outputs from there.
class IntegerDepthwise {
 public:
  IntegerDepthwise(const Job& job, const Geometry& geometry, Dots dots)
      : geometry_(geometry),
        kernels_(&kernels<IntegerLineKernels>(job.machine.isa)),
        convolve_(kernels_->convolve[static_cast<int>(dots)]),
        lanes_(job.machine.lanes()),
        group_(geometry.axes[0]),
        parts_(weight_parts(job.node)),
        input_(job.inputs[0]),
        zero_point_(job.inputs[2]),
        epilogue_(job, geometry.channels) {
    constexpr std::int64_t kLeastStretch = 16;
    const std::int64_t output_bytes = group_.quads() * across().input_step * geometry.channels * kQuad;
    stretch_ = std::max(job.machine.l1_bytes / 2 / output_bytes, kLeastStretch);
    stretch_ = std::min({stretch_, epilogue_.most_rows(), across().positions});
    plane_ = round_up(across().cells_under({0, stretch_}).size() * geometry.channels, lanes_);
    for (std::int64_t plane = 0; plane < parts_ * group_.quads(); ++plane) {
      for (const Tap& tap : across().phases[0]) {
        tap_offsets_.push_back(plane % group_.quads() * plane_ + tap.offset * geometry.channels);
      }
    }
  }

  std::int64_t efficient_rows() const { return group_.lines; }
  std::int64_t packed_floats() const { return group_.lines * line_floats(); }

  std::size_t scratch_bytes() const { return (padding_offset() + plane_ / kQuad) * sizeof(float); }

  void pack(const ByteMatrix& weights, float* packed) const {
    std::fill_n(packed, packed_floats(), 0.0F);
    for (std::int64_t line = 0; line < group_.lines; ++line) {
      for (std::int64_t channel = 0; channel < geometry_.channels; ++channel) {
        float* const vector = packed + line * line_floats() + channel / lanes_ * vector_floats();
        pack_channel(weights.columns_in(channel, 1), line, vector + channel % lanes_);
      }
    }
  }

  void run(Range rows, const float* weights, const Frame& frame) const {
    geometry_.for_each_image(rows, [&](std::int64_t image, Range lines) {
      for (; !lines.empty(); lines.begin += group_.lines) {
        const Range group = intersection(lines, {0, lines.begin + group_.lines});
        for_each_block({0, across().positions}, stretch_, [&](Range pixels) {
          stage(image, group, pixels, frame);
          convolve(shifted(group, image * down().positions), pixels, weights, frame);
        });
      }
    });
  }

 private:
  const SlidingAxis& down() const { return geometry_.axes[0]; }
  const SlidingAxis& across() const { return geometry_.axes[1]; }

  std::int64_t vector_floats() const { return (1 + std::ssize(tap_offsets_)) * lanes_; }
  std::int64_t line_floats() const { return ceil_div(geometry_.channels, lanes_) * vector_floats(); }

  /// Scratch holds a plane of quads for each four lines, the epilogue's own, and a line of padding.
  std::int64_t epilogue_offset() const { return group_.quads() * plane_ + lanes_; }
  std::int64_t padding_offset() const { return epilogue_offset() + epilogue_.scratch_floats(); }

  void pack_channel(const ByteMatrix& column, std::int64_t line, float* lane) const {
    std::int32_t sum = 0;
    for (const Tap& y : down().phases[0]) {
      const std::int64_t cell =
          std::ranges::find(group_.cells, line * down().input_step + y.offset) - group_.cells.begin();
      for (const Tap& x : across().phases[0]) {
        int rest = column.centered(y.index * across().size + x.index, 0);
        sum += rest;
        for (std::int64_t part = 0; part < parts_; ++part) {
          const std::int64_t tap = (part * group_.quads() + cell / kQuad) * across().size + x.index;
          const int share = std::clamp(rest, -128, 127);
          reinterpret_cast<std::int8_t*>(lane + (1 + tap) * lanes_)[cell % kQuad] =
              static_cast<std::int8_t>(share);
          rest -= share;
        }
      }
    }
    *lane = std::bit_cast<float>(sum);
  }

  void stage(std::int64_t image, Range lines, Range pixels, const Frame& frame) const {
    const std::int64_t channels = geometry_.channels;
    const std::uint8_t zero_point = *frame.at<std::uint8_t>(zero_point_);
    const Range cells = shifted(across().cells_under(pixels), -across().before);
    const Range real = intersection(cells, {0, across().input});
    const std::int64_t lead = std::min(real.begin - cells.begin, cells.size()) * channels;
    const std::int64_t count = real.size() * channels;
    const Range wanted = shifted(down().cells_under(lines), -down().before);
    auto* const padding = reinterpret_cast<std::uint8_t*>(frame.scratch) + padding_offset() * kFloatBytes;
    if (wanted.begin < 0 || wanted.end > down().input) {
      std::fill_n(padding, count, zero_point);
    }
    for (std::int64_t quad = 0; quad < group_.quads(); ++quad) {
      std::array<const std::uint8_t*, kQuad> sources = {padding, padding, padding, padding};
      for (std::int64_t k = 0; k < kQuad && quad * kQuad + k < std::ssize(group_.cells); ++k) {
        const std::int64_t y = wanted.begin + group_.cells[quad * kQuad + k];
        if (y >= 0 && y < std::min(wanted.end, down().input)) {
          const std::int64_t pixel = (image * down().input + y) * across().input + real.begin;
          sources[k] = frame.at<std::uint8_t>(input_.buffer, input_.offset + pixel * channels);
        }
      }
      auto* const plane = reinterpret_cast<std::uint8_t*>(frame.scratch) + quad * plane_ * kQuad;
      std::fill_n(plane, lead * kQuad, zero_point);
      kernels_->interleave(sources.data(), count, reinterpret_cast<std::uint32_t*>(plane) + lead);
      std::fill(plane + (lead + count) * kQuad, plane + cells.size() * channels * kQuad, zero_point);
    }
  }

  void convolve(Range rows, Range pixels, const float* weights, const Frame& frame) const {
    QuadLine line = {.count = pixels.size(),
                     .channels = geometry_.channels,
                     .quads = reinterpret_cast<const std::uint32_t*>(frame.scratch),
                     .step = across().input_step * geometry_.channels,
                     .tap_offsets = tap_offsets_.data(),
                     .taps = std::ssize(tap_offsets_),
                     .slides = tap_offsets_.size() == 3 && across().span == 3 && across().size == 3 &&
                               across().input_step <= 2,
                     .zero_point = *frame.at<std::uint8_t>(zero_point_)};
    float* const scratch = reinterpret_cast<float*>(frame.scratch) + epilogue_offset();
    for (std::int64_t row = rows.begin; row < rows.end; ++row) {
      line.weights = weights + (row - rows.begin) * line_floats();
      epilogue_.run(shifted(pixels, row * across().positions), {0, line.channels}, frame, scratch,
                    [&](const Requantization& requantization) {
                      line.requantization = &requantization;
                      convolve_(line);
                    });
    }
  }

  Geometry geometry_;
  const IntegerLineKernels* kernels_;
  void (*convolve_)(const QuadLine&);
  std::int64_t lanes_;
  LineGroup group_;
  std::int64_t parts_;
  Layout input_;
  Layout zero_point_;
  IntegerEpilogue epilogue_;
  std::int64_t stretch_ = 1;  ///< the most outputs of a line at a time
  std::int64_t plane_ = 0;    ///< in quads
  std::vector<std::int64_t> tap_offsets_;
};

/// A step whose tasks, or bands, are rows of the output.
template <class Body>
void add_row_step(Job& job, const Geometry& geometry, double seconds, std::int64_t efficient_rows,
                  std::size_t scratch_bytes, const Body& body) {
  Step step = shared_step(job.machine, seconds, {geometry.rows(), efficient_rows}, body, scratch_bytes);
  step.bands = geometry.bands();
  step.bands->granule = efficient_rows;
  step.bands->efficient_rows = efficient_rows;
  step.bands->run = body;
  job.steps.push_back(std::move(step));
}

std::optional<Cost> assess_integer_depthwise(const Problem& problem, Dots dots) {
  constexpr std::int64_t kVectorsToStartLine = 20;
  const Node& node = problem.node;
  const auto* conv = node.as<op::IntegerConv>();
  if (conv == nullptr || conv->window.size() > 2 || !is_integer_product_of(node, DType::u8) ||
      !has_fixed_weights(node) || node.inputs[0]->shape.back() != conv->groups ||
      node.output()->shape.back() != conv->groups || !Geometry::of_any_type(node)) {
    return std::nullopt;
  }
  const Geometry geometry = *Geometry::of_any_type(node);
  const SlidingAxis& across = geometry.axes[1];
  const std::int64_t quads = LineGroup(geometry.axes[0]).quads();
  const std::int64_t line_vectors = across.positions * ceil_div(geometry.channels, problem.machine.lanes());
  return Cost{integer_seconds(dots, geometry.rows(), line_vectors + kVectorsToStartLine,
                              quads * (weight_parts(node) * across.size + across.input_step))};
}

void prepare_integer_depthwise(Job& job, Dots dots) {
  const Geometry geometry = *Geometry::of_any_type(job.node);
  const auto window = std::make_shared<const IntegerDepthwise>(job, geometry, dots);
  const float* weights =
      job.pack(fmt::format("quads of {} lines", geometry.axes[0].size), window->packed_floats(),
               [&](float* packed) { window->pack(fixed_weights_of(job.node), packed); });
  add_row_step(job, geometry, assess_integer_depthwise(job, dots)->seconds, window->efficient_rows(),
               window->scratch_bytes(),
               [=](Range rows, const Frame& frame) { window->run(rows, weights, frame); });
}

std::optional<Cost> assess_integer_pool(const Problem& problem) {
  const auto* pool = problem.node.as<op::Pool>();
  if (!is_max_pooling(problem.node.op) || pool->window.size() > 2 ||
      problem.node.output()->dtype != DType::u8 || element_count(problem.input_shape(0)) == 0 ||
      !Geometry::of_any_type(problem.node)) {
    return std::nullopt;
  }
  const Geometry geometry = *Geometry::of_any_type(problem.node);
  const std::int64_t vectors =
      geometry.positions() * ceil_div(geometry.channels, kQuad * problem.machine.lanes());
  return Cost{Machine::seconds_for_vectors(static_cast<double>(vectors * (3 * geometry.taps() + 8)))};
}

void prepare_integer_pool(Job& job) {
  const Geometry geometry = *Geometry::of_any_type(job.node);
  const SlidingAxis& across = geometry.axes[1];
  const ByteMaxima any_line = {.source_width = across.input,
                               .source_pitch = *job.inputs[0].pitch(),
                               .channels = geometry.channels,
                               .taps = across.size,
                               .dilation = across.size > 1 ? across.phases[0][1].offset : 1,
                               .step = across.input_step,
                               .first_pixel = -across.before,
                               .count = across.positions,
                               .result_pitch = *job.outputs[0].pitch()};
  const auto body = [any_line, down = geometry.axes[0], input = job.inputs[0], output = job.outputs[0],
                     kernel = kernels<IntegerLineKernels>(job.machine.isa).take_maxima](Range rows,
                                                                                        const Frame& frame) {
    auto* const sources = reinterpret_cast<const std::uint8_t**>(frame.scratch);
    for (std::int64_t row = rows.begin; row < rows.end; ++row) {
      ByteMaxima line = any_line;
      line.sources = sources;
      for (const Tap& tap : down.phases[0]) {
        const std::int64_t y = row % down.positions * down.input_step + tap.offset - down.before;
        if (y >= 0 && y < down.input) {
          const std::int64_t pixel = (row / down.positions * down.input + y) * line.source_width;
          sources[line.source_count++] =
              frame.at<std::uint8_t>(input.buffer, input.offset + pixel * line.source_pitch);
        }
      }
      line.result =
          frame.at<std::uint8_t>(output.buffer, output.offset + row * line.count * line.result_pitch);
      kernel(line);
    }
  };
  add_row_step(job, geometry, assess_integer_pool(job)->seconds, 1, geometry.axes[0].size * sizeof(void*),
               body);
}

}  // namespace

void add_integer_channelwise_tactics(std::vector<Tactic>& table, Isa isa) {
  add_for_each_dots(table, vector_dots(isa), "integer_depthwise", Access::dense, assess_integer_depthwise,
                    prepare_integer_depthwise);
  table.push_back({.name = "integer_pool",
                   .access = Access::pitched,
                   .assess = assess_integer_pool,
                   .prepare = prepare_integer_pool,
                   .precision = Precision::int8});
}

}  // namespace strop::cpu
