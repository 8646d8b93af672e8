// Windows that treat every channel alone: depthwise convolutions, transposed ones included, and pooling.

#include "cpu/kernels/channelwise.h"

#include <fmt/core.h>

#include <limits>
#include <memory>

#include "base/arithmetic.h"
#include "cpu/tactics/epilogue.h"
#include "cpu/tactics/geometry.h"
#include "cpu/tactics/table.h"
#include "cpu/tactics/tasks.h"
#include "graph/query.h"

namespace strop::cpu {
namespace {

/// Computes the output line by line, a line running along the last axis that is not idle.
class ChannelwiseWindow {
 public:
  ChannelwiseWindow(const Job& job, const Geometry& geometry, Layout weights)
      : geometry_(geometry),
        input_(job.inputs[0]),
        weights_(std::move(weights)),
        output_(job.outputs[0]),
        epilogue_(job) {
    std::copy_n(geometry.axes.begin(), geometry.rank - 1, outer_.end() - (geometry.rank - 1));
    const auto* pool = job.node.as<op::Pool>();
    const ChannelwiseKernels& family = kernels<ChannelwiseKernels>(job.machine.isa);
    const std::int64_t weight_pitch = pool == nullptr ? *weights_.pitch() : 0;
    line_weights_ = weight_pitch * inner().size;
    for (const std::vector<Tap>& taps : inner().phases) {
      Phase phase = {.line = {.source_width = inner().input,
                              .source_pitch = *input_.pitch(),
                              .channels = geometry.channels,
                              .taps = std::ssize(taps),
                              .step = inner().input_step,
                              .result_pitch = *output_.pitch(),
                              .row_step = inner().output_step()}};
      if (!taps.empty()) {
        phase.line.first_pixel = taps[0].offset - inner().before;
        phase.first_weight = taps[0].index * weight_pitch;
      }
      if (taps.size() > 1) {
        phase.line.dilation = taps[1].offset - taps[0].offset;
        phase.line.weight_stride = (taps[1].index - taps[0].index) * weight_pitch;
      }
      if (pool == nullptr) {
        phase.kernel = family.convolution;
      } else {
        phase.kernel = pool->pooling == op::Pooling::maximum ? family.maximum : family.average;
        set_divisors(pool->pooling);
      }
      phases_.push_back(phase);
    }
  }

  std::int64_t efficient_rows() const { return geometry_.rank == 1 ? 28 : 1; }

  std::size_t scratch_bytes() const { return outer_[0].size * outer_[1].size * sizeof(WindowLine::Source); }

  void run(Range rows, const Frame& frame) const {
    geometry_.for_each_image(rows, [&](std::int64_t image, Range positions) {
      const Range outputs = geometry_.axes[0].outputs_at(positions);
      if (geometry_.rank == 1) {
        run_line(image, {0, 0}, positions, frame);
        return;
      }
      const Range planes = geometry_.rank == 3 ? outputs : Range{0, 1};
      const Range lines = geometry_.rank == 3 ? Range{0, outer_[1].output} : outputs;
      for (std::int64_t plane = planes.begin; plane < planes.end; ++plane) {
        for (std::int64_t line = lines.begin; line < lines.end; ++line) {
          run_line(image, {plane, line}, {0, inner().positions}, frame);
        }
      }
    });
  }

 private:
  struct Phase {
    WindowLine line;
    LineKernel kernel = nullptr;
    std::int64_t first_weight = 0;
  };

  const SlidingAxis& inner() const { return geometry_.axes[geometry_.rank - 1]; }

  /// Calls `visit(input position, weight position)` for the taps of an output that fall on the input.
  template <class Visit>
  static void for_each_real_tap(const SlidingAxis& axis, std::int64_t output, const Visit& visit) {
    const std::int64_t position = axis.output_step() == 1 ? output : output / axis.output_step();
    for (const Tap& tap : axis.phases[output - position * axis.output_step()]) {
      const std::int64_t cell = position * axis.input_step + tap.offset - axis.before;
      if (cell >= 0 && cell < axis.input) {
        visit(cell, tap.index);
      }
    }
  }

  void set_divisors(op::Pooling pooling) {
    counts_padding_ = pooling == op::Pooling::padded_average;
    for (std::int64_t x = 0; x < inner().output && pooling != op::Pooling::maximum; ++x) {
      std::int64_t cells = 0;
      for_each_real_tap(inner(), x, [&](std::int64_t, std::int64_t) { ++cells; });
      scales_.push_back(
          1.0F / static_cast<float>(counts_padding_ ? geometry_.taps() : std::max<std::int64_t>(cells, 1)));
    }
  }

  void run_line(std::int64_t image, std::array<std::int64_t, 2> at, Range positions,
                const Frame& frame) const {
    auto* sources = reinterpret_cast<WindowLine::Source*>(frame.scratch);
    std::int64_t count = 0;
    const std::int64_t line_floats = inner().input * phases_[0].line.source_pitch;
    for_each_real_tap(outer_[0], at[0], [&](std::int64_t plane, std::int64_t plane_tap) {
      for_each_real_tap(outer_[1], at[1], [&](std::int64_t line, std::int64_t line_tap) {
        const std::int64_t source = (image * outer_[0].input + plane) * outer_[1].input + line;
        sources[count++] = {frame.at(input_.buffer, input_.offset + source * line_floats),
                            frame.at(weights_) + (plane_tap * outer_[1].size + line_tap) * line_weights_};
      });
    });

    const std::int64_t line_start =
        ((image * outer_[0].output + at[0]) * outer_[1].output + at[1]) * inner().output;
    const Range pixels = shifted(inner().outputs_at(positions), line_start);
    std::int64_t applied_weight = 0;
    for (std::int64_t index = 0; index < std::ssize(phases_); ++index) {
      const Phase& phase = phases_[index];
      std::for_each_n(sources, count, [&](WindowLine::Source& source) {
        source.weights += phase.first_weight - applied_weight;
      });
      applied_weight = phase.first_weight;
      WindowLine line = phase.line;
      line.sources = sources;
      line.source_count = count;
      line.first_pixel += positions.begin * line.step;
      line.count = phases_.size() == 1 ? pixels.size() : ceil_div(pixels.size() - index, line.row_step);
      // The kernel reads on for outputs that it drops, but in a chain of bands those pixels do not exist.
      const std::int64_t end =
          line.first_pixel + (line.count - 1) * line.step + (line.taps - 1) * line.dilation + 1;
      line.source_width = std::clamp<std::int64_t>(end, 0, line.source_width);
      line.result = frame.at(output_.buffer, output_.offset + (pixels.begin + index) * line.result_pitch);
      line.finish = epilogue_.finish(pixels.begin + index, 0, frame);
      if (!scales_.empty()) {
        line.scale = counts_padding_ ? 1 : 1.0F / static_cast<float>(std::max<std::int64_t>(count, 1));
        line.scales = &scales_[positions.begin];
      }
      phase.kernel(line);
    }
    epilogue_.run_rest(pixels, {0, geometry_.channels}, frame);
  }

  Geometry geometry_;
  std::array<SlidingAxis, 2> outer_;  ///< the axes across lines, idle ones first
  Layout input_;
  Layout weights_;
  Layout output_;
  Epilogue epilogue_;
  std::vector<Phase> phases_;
  std::int64_t line_weights_ = 0;
  std::vector<float> scales_;
  bool counts_padding_ = false;
};

/// Whether the node is an average that always divides by its whole window, and so a convolution.
bool is_even_average(const Node& node, const Geometry& geometry) {
  const auto* pool = node.as<op::Pool>();
  return pool != nullptr && !is_max_pooling(node.op) &&
         (pool->pooling == op::Pooling::padded_average || !geometry.is_padded());
}

/// The sliding kernels that suit a node, those of most lines first.
std::vector<SlidingKernel> sliding_kernels(const Problem& problem, const Geometry& geometry) {
  const ChannelwiseKernels& family = kernels<ChannelwiseKernels>(problem.machine.isa);
  const Node& node = problem.node;
  const bool is_sum = node.as<op::Conv>() != nullptr || is_even_average(node, geometry);
  // Many lines at once overflow the cache if they are long, and its sets if pixels lie a power of two apart.
  const std::int64_t line_bytes = geometry.axes[1].input * geometry.channels * kFloatBytes;
  const bool crowds_cache = line_bytes > problem.machine.l2_bytes / 16 || geometry.channels % 256 == 0;
  std::vector<SlidingKernel> suitable;
  for (const SlidingKernel& kernel : std::span(family.sliding, family.sliding_count)) {
    const auto suits = [&](const SlidingAxis& axis) {
      return axis.size == kernel.size && axis.span == kernel.size && axis.input_step == kernel.step;
    };
    if ((kernel.is_maximum ? is_max_pooling(node.op) : is_sum) && (kernel.lines <= 2 || !crowds_cache) &&
        geometry.rank == 2 && suits(geometry.axes[0]) && suits(geometry.axes[1])) {
      suitable.push_back(kernel);
    }
  }
  return suitable;
}

/// A window that a sliding kernel suits.
class SlidingWindow {
 public:
  SlidingWindow(const Job& job, const Geometry& geometry, Layout weights)
      : geometry_(geometry),
        kernels_(sliding_kernels(job, geometry)),
        input_(job.inputs[0]),
        weights_(std::move(weights)),
        output_(job.outputs[0]),
        epilogue_(job),
        line_{.source_width = geometry.axes[1].input,
              .source_pitch = *input_.pitch(),
              .channels = geometry.channels,
              .weight_stride = *weights_.pitch(),
              .first_pixel = -geometry.axes[1].before,
              .count = geometry.axes[1].output,
              .result_pitch = *output_.pitch()},
        padding_(DType::f32, {geometry.axes[0].is_padded() ? line_.source_width : 0, line_.source_pitch}) {
    std::ranges::fill(padding_.values<float>(),
                      is_max_pooling(job.node.op) ? -std::numeric_limits<float>::infinity() : 0);
  }

  std::int64_t efficient_rows() const { return kernels_.front().lines; }

  std::size_t scratch_bytes() const {
    return geometry_.axes[0].cells_under({0, efficient_rows()}).size() * sizeof(WindowLine::Source);
  }

  void run(Range rows, const Frame& frame) const {
    geometry_.for_each_image(rows, [&](std::int64_t image, Range left) {
      for (const SlidingKernel& kernel : kernels_) {
        for (; left.size() >= kernel.lines; left.begin += kernel.lines) {
          run_lines(kernel, image, left.begin, frame);
        }
      }
    });
  }

 private:
  void run_lines(const SlidingKernel& kernel, std::int64_t image, std::int64_t first,
                 const Frame& frame) const {
    const SlidingAxis& axis = geometry_.axes[0];
    auto* source = reinterpret_cast<WindowLine::Source*>(frame.scratch);
    WindowLine line = line_;
    line.sources = source;
    const Range cells = shifted(axis.cells_under({first, first + kernel.lines}), -axis.before);
    for (std::int64_t y = cells.begin; y < cells.end; ++y) {
      const std::int64_t start =
          input_.offset + (image * axis.input + y) * line.source_width * line.source_pitch;
      const bool exists = y >= 0 && y < axis.input;
      *source++ = {exists ? frame.at(input_.buffer, start) : reinterpret_cast<const float*>(padding_.data()),
                   frame.at(weights_)};
    }
    const std::int64_t pixel = (image * axis.output + first) * line.count;
    line.result = frame.at(output_.buffer, output_.offset + pixel * line.result_pitch);
    line.finish = epilogue_.finish(pixel, 0, frame);
    kernel.kernel(line);
    epilogue_.run_rest({pixel, pixel + kernel.lines * line.count}, {0, line.channels}, frame);
  }

  Geometry geometry_;
  std::vector<SlidingKernel> kernels_;
  Layout input_;
  Layout weights_;
  Layout output_;
  Epilogue epilogue_;
  WindowLine line_;
  Tensor padding_;  ///< a line of it
};

std::optional<Cost> assess_channelwise(const Problem& problem, bool pooling) {
  const std::optional<Geometry> geometry = Geometry::of(problem.node);
  if (!geometry || problem.node.as<op::MatMul>() != nullptr ||
      (problem.node.as<op::Pool>() != nullptr) != pooling || geometry->groups != geometry->channels ||
      geometry->groups != geometry->outputs) {
    return std::nullopt;
  }
  const std::int64_t vectors =
      geometry->batch * geometry->output_pixels() * ceil_div(geometry->channels, problem.machine.lanes());
  const std::int64_t taps = ceil_div(geometry->taps(), geometry->phase_count());
  return Cost{Machine::seconds_for_vectors(static_cast<double>(vectors * (taps + 6)))};
}

Layout channelwise_weights(Job& job, const Geometry& geometry) {
  if (is_even_average(job.node, geometry) && !sliding_kernels(job, geometry).empty()) {
    const std::int64_t count = geometry.taps() * geometry.channels;
    const auto fill = [&](float* packed) {
      std::fill_n(packed, count, 1 / static_cast<float>(geometry.taps()));
    };
    return job.adopt(job.pack(fmt::format("average of {}", geometry.channels), count, fill),
                     {geometry.taps(), geometry.channels});
  }
  if (job.node.as<op::Pool>() != nullptr) {
    return job.outputs[0];  // any place will do for weights that are never read
  }
  const std::optional<Tensor>& constant = job.node.inputs[1]->constant;
  if (!constant) {
    return job.inputs[1];
  }
  const auto fill = [&](float* packed) { std::ranges::copy(constant->values<const float>(), packed); };
  return job.adopt(job.pack("taps", constant->size(), fill), constant->shape());
}

template <class Computation>
void add_window_step(Job& job, const Geometry& geometry) {
  const auto window = std::make_shared<const Computation>(job, geometry, channelwise_weights(job, geometry));
  const Range rows = {0, geometry.rows()};
  const double seconds = assess_channelwise(job, job.node.as<op::Pool>() != nullptr)->seconds;
  const std::int64_t tasks = job.machine.task_count(seconds, rows.size());
  Step step = {
      .tasks = tasks,
      .run = [=](std::int64_t task, const Frame& frame) { window->run(rows.piece(task, tasks), frame); },
      .scratch_bytes = window->scratch_bytes(),
      .bands = geometry.bands()};
  if (step.bands) {
    step.bands->efficient_rows = window->efficient_rows();
    step.bands->run = [=](Range band, const Frame& frame) { window->run(band, frame); };
  }
  job.steps.push_back(std::move(step));
}

void prepare_channelwise(Job& job) {
  const Geometry geometry = *Geometry::of(job.node);
  if (sliding_kernels(job, geometry).empty()) {
    add_window_step<ChannelwiseWindow>(job, geometry);
  } else {
    add_window_step<SlidingWindow>(job, geometry);
  }
}

}  // namespace

void add_channelwise_tactics(std::vector<Tactic>& table) {
  for (const bool pooling : {false, true}) {
    table.push_back({pooling ? "pool" : "depthwise", Access::pitched,
                     [=](const Problem& problem) { return assess_channelwise(problem, pooling); },
                     prepare_channelwise});
  }
}

}  // namespace strop::cpu
