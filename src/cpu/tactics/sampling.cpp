// GridSample, CropAndResize and RoiAlign: each pixel of the result is a blend of some pixels of an image.

#include <algorithm>
#include <cmath>

#include "cpu/kernels/resize.h"
#include "cpu/tactics/table.h"
#include "cpu/tactics/tasks.h"
#include "cpu/tactics/walk.h"
#include "reference/layout.h"
#include "reference/resample.h"

namespace strop::cpu {
namespace {

/// The two neighbours of a sample along one axis. One that lies outside the image is -1.
struct Neighbours {
  std::array<std::int64_t, 2> positions = {-1, -1};
  std::array<float, 2> weights = {1, 0};
};

/// `border` says what lies beyond the axis. A sample that is not a number lies far before it.
Neighbours neighbours_of(double x, std::int64_t size, bool linear, op::PadMode border) {
  constexpr double kFar = 0x1p52;
  const double bounded = x > -kFar ? std::min(x, kFar) : -kFar;
  const auto truncated = static_cast<std::int64_t>(bounded);
  const std::int64_t first = static_cast<double>(truncated) > bounded ? truncated - 1 : truncated;
  const auto fraction = static_cast<float>(x - static_cast<double>(first));
  const auto fold = [&](std::int64_t position) -> std::int64_t {
    if (position >= 0 && position < size) [[likely]] {
      return position;
    }
    return border == op::PadMode::constant ? -1 : reference::folded_position(border, position, size);
  };
  if (!linear) {
    return {{fold(first), -1}};
  }
  const bool outside = border == op::PadMode::constant && (first < -1 || first >= size);
  return outside ? Neighbours() : Neighbours{{fold(first), fold(first + 1)}, {1 - fraction, fraction}};
}

/// Collects samples of a batch of images, and blends them into consecutive pixels of the result.
class PixelSampler {
 public:
  /// The scratch memory holds one pixel, which stands for all that lies outside the images.
  PixelSampler(const ResizeKernels& kernels, const Layout& images, float* results, float outside,
               const Frame& frame)
      : kernels_(kernels),
        images_(frame.at(images)),
        results_(results),
        height_(images.shape[1]),
        width_(images.shape[2]),
        channels_(images.shape[3]) {
    std::fill_n(reinterpret_cast<float*>(frame.scratch), channels_, outside);
    const std::uintptr_t distance =
        reinterpret_cast<std::uintptr_t>(frame.scratch) - reinterpret_cast<std::uintptr_t>(images_);
    outside_offset_ = static_cast<std::int64_t>(distance) / static_cast<std::int64_t>(sizeof(float));
  }

  void add(std::int64_t image, const Neighbours& rows, const Neighbours& columns) {
    std::int64_t tap = count_ * kTaps;
    for (int i = 0; i < 2; ++i) {
      const std::int64_t row = (image * height_ + rows.positions[i]) * width_;
      for (int j = 0; j < 2; ++j, ++tap) {
        const bool inside = (rows.positions[i] | columns.positions[j]) >= 0;
        offsets_[tap] = inside ? (row + columns.positions[j]) * channels_ : outside_offset_;
        weights_[tap] = rows.weights[i] * columns.weights[j];
      }
    }
    if (++count_ == kPixels) {
      flush();
    }
  }

  void flush() {
    kernels_.blend_pixels({count_, channels_, kTaps, kTaps, offsets_.data(), weights_.data(), 0, channels_},
                          images_, results_);
    results_ += std::exchange(count_, 0) * channels_;
  }

 private:
  static constexpr std::int64_t kTaps = 4;
  static constexpr std::int64_t kPixels = 64;

  const ResizeKernels& kernels_;
  const float* images_;
  float* results_;
  std::int64_t height_;
  std::int64_t width_;
  std::int64_t channels_;
  std::int64_t outside_offset_ = 0;
  std::int64_t count_ = 0;
  std::array<std::int64_t, kPixels * kTaps> offsets_;
  std::array<float, kPixels * kTaps> weights_;
};

Cost sampling_cost(const Problem& problem) {
  const Shape shape = problem.output_shape();
  const auto floats = static_cast<double>(element_count(shape));
  return {problem.machine.seconds_for(8 * floats) +
          Machine::seconds_for_vectors(40 * floats / static_cast<double>(shape.back()))};
}

/// Adds the step that calls `sample_row(row, sampler, frame)` for each row of the result, through the batch.
template <class SampleRow>
void add_sampling_step(Job& job, float outside, SampleRow sample_row) {
  const Layout& y = job.outputs[0];
  const std::int64_t row_floats = y.shape[2] * y.shape[3];
  const auto body = [=, family = &kernels<ResizeKernels>(job.machine.isa), x = job.inputs[0]](
                        Range rows, const Frame& frame) {
    PixelSampler sampler(*family, x, frame.at(y) + rows.begin * row_floats, outside, frame);
    for (std::int64_t row = rows.begin; row < rows.end; ++row) {
      sample_row(row, sampler, frame);
    }
    sampler.flush();
  };
  job.steps.push_back(shared_step(job.machine, sampling_cost(job).seconds, {y.shape[0] * y.shape[1]}, body,
                                  y.shape[3] * sizeof(float)));
}

Neighbours grid_neighbours(const op::GridSample& sample, double coordinate, std::int64_t size) {
  const double margin = sample.align_corners ? 0 : 0.5;
  const double x = (coordinate + 1) / 2 * (static_cast<double>(size - 1) + 2 * margin) - margin;
  const bool linear = sample.interpolation == op::Interpolation::linear;
  const double place = linear ? x : std::nearbyint(x);
  if (sample.border == op::Border::clamp) {
    return neighbours_of(std::clamp(place, 0.0, static_cast<double>(size - 1)), size, linear,
                         op::PadMode::edge);
  }
  const op::PadMode mirror = sample.align_corners ? op::PadMode::reflect : op::PadMode::symmetric;
  return neighbours_of(place, size, linear,
                       sample.border == op::Border::zeros ? op::PadMode::constant : mirror);
}

std::optional<Cost> assess_grid(const Problem& problem) {
  const auto* sample = problem.node.as<op::GridSample>();
  const bool accepts = sample != nullptr && sample->interpolation != op::Interpolation::cubic &&
                       is_plain_float(problem.node) && problem.node.inputs[0]->rank() == 4 &&
                       problem.node.output()->rank() == 4;
  return accepts ? std::optional(sampling_cost(problem)) : std::nullopt;
}

void prepare_grid(Job& job) {
  add_sampling_step(job, 0,
                    [sample = *job.node.as<op::GridSample>(), images = job.inputs[0].shape,
                     grid = job.inputs[1]](std::int64_t row, PixelSampler& sampler, const Frame& frame) {
                      const std::int64_t image = row / grid.shape[1];
                      const float* point = frame.at(grid) + 2 * row * grid.shape[2];
                      for (std::int64_t left = grid.shape[2]; left > 0; --left, point += 2) {
                        sampler.add(image, grid_neighbours(sample, point[1], images[1]),
                                    grid_neighbours(sample, point[0], images[2]));
                      }
                    });
}

std::optional<Cost> assess_crops(const Problem& problem) {
  const Node& node = problem.node;
  const auto* crop = node.as<op::CropAndResize>();
  const bool accepts = crop != nullptr && crop->interpolation == op::Interpolation::linear &&
                       std::isfinite(crop->extrapolation) && node.inputs[0]->dtype == DType::f32 &&
                       node.inputs[1]->dtype == DType::f32 && node.inputs[2]->dtype == DType::i32;
  return accepts ? std::optional(sampling_cost(problem)) : std::nullopt;
}

void prepare_crops(Job& job) {
  const op::CropAndResize crop = *job.node.as<op::CropAndResize>();
  const auto neighbours = [](std::optional<float> x, std::int64_t size) {
    return x ? neighbours_of(*x, size, true, op::PadMode::edge) : Neighbours();
  };
  add_sampling_step(
      job, crop.extrapolation,
      [=, images = job.inputs[0].shape, boxes = job.inputs[1], owners = job.inputs[2]](
          std::int64_t row, PixelSampler& sampler, const Frame& frame) {
        const std::int64_t index = row / crop.height;
        const float* box = frame.at(boxes) + 4 * index;
        const std::int64_t image = reference::checked_index(frame.at<std::int32_t>(owners)[index], images[0]);
        const Neighbours rows = neighbours(
            reference::crop_position(box[0], box[2], row % crop.height, crop.height, images[1]), images[1]);
        for (std::int64_t column = 0; column < crop.width; ++column) {
          sampler.add(
              image, rows,
              neighbours(reference::crop_position(box[1], box[3], column, crop.width, images[2]), images[2]));
        }
      });
}

/// A position along an axis, with its weight in a bin's average.
struct BinShare {
  std::int64_t position;
  float weight;
};

/// Lists the shares of a bin's samples. Samples come in order, so joining each share with the last two keeps
/// the list no longer than the axis.
std::span<BinShare> list_shares(const reference::BinSamples& samples, std::int64_t size, BinShare* shares) {
  std::span<BinShare> listed(shares, 0);
  for (int i = 0; i < samples.count; ++i) {
    const double x = samples.position(samples.bin_size < 0 ? static_cast<int>(samples.count) - 1 - i : i);
    if (!reference::BinSamples::is_inside(x, size)) {
      continue;
    }
    const Neighbours near =
        neighbours_of(std::clamp(x, 0.0, static_cast<double>(size - 1)), size, true, op::PadMode::edge);
    for (int side = 0; side < 2; ++side) {
      const std::span recent = listed.last(std::min<std::size_t>(listed.size(), 2));
      const auto same = std::ranges::find(recent, near.positions[side], &BinShare::position);
      const auto weight = static_cast<float>(near.weights[side] / samples.count);
      if (same != recent.end()) {
        same->weight += weight;
      } else {
        listed = {shares, listed.size() + 1};
        listed.back() = {near.positions[side], weight};
      }
    }
  }
  return listed;
}

std::optional<Cost> assess_regions(const Problem& problem) {
  const Node& node = problem.node;
  const auto* align = node.as<op::RoiAlign>();
  const bool accepts = align != nullptr && !align->maximum && node.inputs[0]->dtype == DType::f32 &&
                       node.inputs[1]->dtype == DType::f32 && node.inputs[2]->dtype == DType::i64;
  return accepts ? std::optional(Cost{4 * sampling_cost(problem).seconds}) : std::nullopt;
}

void prepare_regions(Job& job) {
  const op::RoiAlign align = *job.node.as<op::RoiAlign>();
  const std::int64_t height = job.inputs[0].shape[1];
  const std::int64_t width = job.inputs[0].shape[2];
  const std::int64_t channels = job.inputs[0].shape[3];
  const auto body = [=, family = &kernels<ResizeKernels>(job.machine.isa), x = job.inputs[0],
                     boxes = job.inputs[1], owners = job.inputs[2],
                     y = job.outputs[0]](Range rows, const Frame& frame) {
    auto* shares = reinterpret_cast<BinShare*>(frame.scratch);
    auto* offsets = reinterpret_cast<std::int64_t*>(shares + height + width);
    auto* weights = reinterpret_cast<float*>(offsets + height * width);
    for (std::int64_t row = rows.begin; row < rows.end; ++row) {
      const float* box = frame.at(boxes) + 4 * (row / align.height);
      const std::int64_t image =
          reference::checked_index(frame.at<std::int64_t>(owners)[row / align.height], x.shape[0]);
      const std::span down =
          list_shares({align, box[1], box[3], row % align.height, align.height}, height, shares);
      for (std::int64_t bin = 0; bin < align.width; ++bin) {
        PixelBlend blend = {
            .pixels = 1, .channels = channels, .taps = 0, .offsets = offsets, .weights = weights};
        for (const BinShare& column :
             list_shares({align, box[0], box[2], bin, align.width}, width, shares + height)) {
          for (const BinShare& line : down) {
            offsets[blend.taps] = ((image * height + line.position) * width + column.position) * channels;
            weights[blend.taps++] = line.weight * column.weight;
          }
        }
        family->blend_pixels(blend, frame.at(x), frame.at(y) + (row * align.width + bin) * channels);
      }
    }
  };
  const std::size_t scratch_bytes = (height + width + height * width) * sizeof(BinShare);
  job.steps.push_back(shared_step(job.machine, assess_regions(job)->seconds,
                                  {job.outputs[0].shape[0] * align.height}, body, scratch_bytes));
}

}  // namespace

void add_sampling_tactics(std::vector<Tactic>& table) {
  table.push_back({"sample_grid", Access::dense, assess_grid, prepare_grid});
  table.push_back({"sample_crops", Access::dense, assess_crops, prepare_crops});
  table.push_back({"sample_regions", Access::dense, assess_regions, prepare_regions});
}

}  // namespace strop::cpu
