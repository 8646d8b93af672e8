// Resize, one row of the output at a time: the rows of the input that it draws on are blended into one, which
// stays in the cache, and that is resampled along its length.

#include "cpu/kernels/resize.h"

#include <algorithm>
#include <memory>

#include "base/arithmetic.h"
#include "cpu/tactics/table.h"
#include "cpu/tactics/tasks.h"
#include "cpu/tactics/walk.h"
#include "reference/resample.h"

namespace strop::cpu {
namespace {

/// A reference::Resampling, with its positions turned into offsets.
struct ResizeTaps {
  std::int64_t count = 1;  ///< of each output
  std::vector<std::int64_t> offsets = {0};
  std::vector<float> weights = {1};

  std::int64_t outputs() const { return std::ssize(offsets) / count; }

  /// The same with another axis inside.
  ResizeTaps crossed(const reference::Resampling& axis, std::int64_t stride) const {
    ResizeTaps result = {count * axis.taps, {}, {}};
    for (std::int64_t outer = 0; outer < std::ssize(offsets); outer += count) {
      for (std::int64_t inner = 0; inner < std::ssize(axis.positions); inner += axis.taps) {
        for (std::int64_t tap = 0; tap < result.count; ++tap) {
          result.offsets.push_back(offsets[outer + tap / axis.taps] +
                                   axis.positions[inner + tap % axis.taps] * stride);
          result.weights.push_back(weights[outer + tap / axis.taps] * axis.weights[inner + tap % axis.taps]);
        }
      }
    }
    return result;
  }
};

/// The tables of a LaneBlend.
struct LaneTables {
  std::vector<std::int32_t> starts;
  std::vector<std::int32_t> offsets;
  std::vector<float> weights;
  bool nearby = false;

  LaneTables() = default;

  LaneTables(const ResizeTaps& taps, std::int64_t channels, std::int64_t source_floats, std::int64_t lanes)
      : nearby(source_floats >= lanes) {
    const std::int64_t count = taps.outputs() * channels;
    for (std::int64_t first = 0; first < count; first += lanes) {
      for (std::int64_t tap = 0; tap < taps.count; ++tap) {
        for (std::int64_t lane = 0; lane < lanes; ++lane) {
          const std::int64_t output = std::min(first + lane, count - 1);
          const std::int64_t entry = output / channels * taps.count + tap;
          offsets.push_back(static_cast<std::int32_t>(taps.offsets[entry] + output % channels));
          weights.push_back(taps.weights[entry]);
        }
        const std::span vector = std::span(offsets).last(lanes);
        starts.push_back(std::min<std::int32_t>(std::ranges::min(vector), source_floats - lanes));
        for (std::int32_t& offset : vector) {
          offset -= starts.back();
          nearby = nearby && offset < lanes;
        }
      }
    }
  }
};

std::vector<reference::Resampling> resamplings_of(const Problem& problem) {
  const Shape shape = problem.input_shape(0);
  std::vector<reference::Resampling> axes;
  axes.reserve(shape.size());
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    axes.push_back(reference::resampling(*problem.node.as<op::Resize>(), axis, shape[axis]));
  }
  return axes;
}

class Resizer {
 public:
  explicit Resizer(const Job& job)
      : kernels_(kernels<ResizeKernels>(job.machine.isa)), x_(job.inputs[0]), y_(job.outputs[0]) {
    const std::vector<reference::Resampling> axes = resamplings_of(job);
    const int last = x_.rank() - 1;
    const bool has_channels = last > 0 && axes[last].is_identity(x_.shape[last]);
    const int along = has_channels ? last - 1 : last;
    for (int axis = 0; axis < along; ++axis) {
      rows_ = rows_.crossed(axes[axis], x_.strides[axis]);
    }
    const std::int64_t channels = has_channels ? x_.shape[last] : 1;
    const std::int64_t width = x_.shape[along];
    const std::int64_t x_stride = has_channels ? *x_.pitch() : 1;
    const std::int64_t y_stride = has_channels ? *y_.pitch() : 1;
    y_row_stride_ = has_channels ? y_stride * y_.shape[along] : *y_.pitch();
    vertical_ = x_stride == channels ? PixelBlend{1, width * channels, rows_.count}
                                     : PixelBlend{.pixels = width,
                                                  .channels = channels,
                                                  .taps = rows_.count,
                                                  .x_stride = x_stride,
                                                  .y_stride = channels};
    blends_rows_ = rows_.count > 1 || x_stride != channels;
    columns_ = columns_.crossed(axes[along], channels);
    horizontal_ = {y_.shape[along],         channels, columns_.count, columns_.count, columns_.offsets.data(),
                   columns_.weights.data(), 0,        y_stride};
    const std::int64_t lanes = job.machine.lanes();
    if (4 * channels <= lanes && y_stride == channels && width * channels < INT32_MAX) {
      tables_ = LaneTables(columns_, channels, width * channels, lanes);
      by_lanes_ = {y_.shape[along] * channels, columns_.count,         tables_.starts.data(),
                   tables_.offsets.data(),     tables_.weights.data(), tables_.nearby};
    }
  }

  Resizer(const Resizer&) = delete;
  Resizer& operator=(const Resizer&) = delete;

  std::int64_t rows() const { return rows_.outputs(); }
  std::size_t scratch_bytes() const {
    return blends_rows_ ? vertical_.pixels * vertical_.channels * sizeof(float) : 0;
  }

  void run(Range rows, const Frame& frame) const {
    auto* blended = reinterpret_cast<float*>(frame.scratch);
    PixelBlend vertical = vertical_;
    for (std::int64_t row = rows.begin; row < rows.end; ++row) {
      vertical.offsets = &rows_.offsets[row * rows_.count];
      vertical.weights = &rows_.weights[row * rows_.count];
      if (blends_rows_) {
        kernels_.blend_pixels(vertical, frame.at(x_), blended);
      }
      const float* source = blends_rows_ ? blended : frame.at(x_) + *vertical.offsets;
      float* target = frame.at(y_) + row * y_row_stride_;
      if (by_lanes_) {
        kernels_.blend_lanes(*by_lanes_, source, target);
      } else {
        kernels_.blend_pixels(horizontal_, source, target);
      }
    }
  }

 private:
  const ResizeKernels& kernels_;
  Layout x_;
  Layout y_;
  std::int64_t y_row_stride_ = 0;
  ResizeTaps rows_;
  ResizeTaps columns_;
  LaneTables tables_;
  bool blends_rows_ = false;
  PixelBlend vertical_;
  PixelBlend horizontal_;
  std::optional<LaneBlend> by_lanes_;
};

std::optional<Cost> assess_resize(const Problem& problem) {
  if (problem.node.as<op::Resize>() == nullptr || !is_plain_float(problem.node) ||
      problem.node.output()->rank() == 0) {
    return std::nullopt;
  }
  double taps = 0;
  for (const reference::Resampling& axis : resamplings_of(problem)) {
    if (std::ranges::count(axis.outside, true) > 0) {
      return std::nullopt;
    }
    taps += static_cast<double>(axis.taps);
  }
  const double count = problem.output_size();
  return Cost{one_pass(problem).seconds + problem.machine.seconds_for(count * taps)};
}

void prepare_resize(Job& job) {
  const auto resizer = std::make_shared<const Resizer>(job);
  const auto body = [resizer](Range rows, const Frame& frame) { resizer->run(rows, frame); };
  job.steps.push_back(shared_step(job.machine, assess_resize(job)->seconds, {resizer->rows()}, body,
                                  resizer->scratch_bytes()));
}

}  // namespace

void add_resize_tactics(std::vector<Tactic>& table) {
  table.push_back({"resize", Access::pitched, assess_resize, prepare_resize});
}

}  // namespace strop::cpu
