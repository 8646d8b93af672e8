#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"
#include "cpu/tactics/interpreter.h"
#include "cpu/tactics/lines.h"
#include "cpu/tactics/table.h"

namespace strop::cpu {
namespace {

/// A tensor as [images, pixels, groups, group_size], normalized over the pixels and within each group.
struct Grouping {
  std::int64_t images = 1;
  std::int64_t pixels = 1;
  std::int64_t groups = 1;
  std::int64_t group_size = 1;
  Shape statistics_shape;  ///< the tensor's, with the axes of the pixels at size one

  std::int64_t channels() const { return groups * group_size; }
};

std::optional<Grouping> grouping_of(const Problem& problem) {
  const auto* normalize = problem.node.as<op::Normalize>();
  if (normalize == nullptr || !is_plain_float(problem.node)) {
    return std::nullopt;
  }
  Shape shape = problem.input_shape(0);
  int axis = static_cast<int>(shape.size()) - 1;
  const auto take = [&](bool normalized) {
    std::int64_t count = 1;
    for (; axis >= 0 && (shape[axis] == 1 || std::ranges::binary_search(normalize->axes, axis) == normalized);
         --axis) {
      count *= shape[axis];
    }
    return count;
  };
  Grouping grouping;
  grouping.group_size = take(true);
  grouping.groups = take(false);
  const int pixels_end = axis + 1;
  grouping.pixels = take(true);
  std::fill(shape.begin() + axis + 1, shape.begin() + pixels_end, 1);
  grouping.images = take(false);
  grouping.statistics_shape = shape;
  return axis < 0 ? std::optional(grouping) : std::nullopt;
}

/// Layer normalization: each line and then its epilogue, while it is in the cache.
void normalize_lines(Job& job, const Grouping& grouping) {
  const op::Normalize& normalize = *job.node.as<op::Normalize>();
  const std::int64_t length = grouping.group_size;
  const Shape matrix = {grouping.groups, length};
  const LinePass pass(normalize.center ? LineFunction::standardize : LineFunction::divide_by_root_mean_square,
                      normalize.epsilon, *job.inputs[0].reshaped(matrix), *job.outputs[0].reshaped(matrix), 1,
                      job.machine);
  std::vector<Layout> inputs = job.inputs;
  inputs[0] = job.outputs[0];
  const Interpreter epilogue = Interpreter::flat(job.node.epilogue, inputs, job.outputs[0], job.machine.isa);
  constexpr std::int64_t kFloatsInBand = 2048;
  const std::int64_t band = ceil_div(kFloatsInBand, length);
  const auto body = [=](Range lines, const Frame& frame) {
    for (std::int64_t first = lines.begin; first < lines.end; first += band) {
      const std::int64_t end = std::min(first + band, lines.end);
      pass.run({first, end}, frame);
      epilogue.run_elements({first * length, end * length}, frame);
    }
  };
  job.steps.push_back(shared_step(job.machine, pass.seconds(), {pass.count()}, body, pass.scratch_bytes()));
}

/// Pools the moments [bands, 2, channels] of one image, into a center and a factor for each channel.
void pool_moments(const Grouping& grouping, const op::Normalize& normalize, const float* moments,
                  std::int64_t band_pixels, float* centers, float* factors) {
  const std::int64_t channels = grouping.channels();
  const auto count = static_cast<double>(grouping.pixels * grouping.group_size);
  for (std::int64_t first = 0; first < channels; first += grouping.group_size) {
    // Distances are taken from a mean near the true one, so that nothing cancels.
    const double origin = normalize.center ? moments[first] : 0;
    double sum = 0;
    double squares = 0;
    const float* band = moments + first;
    for (std::int64_t left = grouping.pixels; left > 0; left -= band_pixels, band += 2 * channels) {
      const auto weight = static_cast<double>(std::min(left, band_pixels));
      for (std::int64_t channel = 0; channel < grouping.group_size; ++channel) {
        const double distance = band[channel] - origin;
        sum += weight * distance;
        squares += weight * distance * distance + band[channels + channel];
      }
    }
    const double shift = normalize.center ? sum / count : 0;
    std::fill_n(centers + first, grouping.group_size, origin + shift);
    std::fill_n(factors + first, grouping.group_size,
                1 / std::sqrt(squares / count - shift * shift + normalize.epsilon));
  }
}

/// The program of (x, the epilogue's other inputs..., center, factor) that normalizes x and goes on to it.
Program normalization_before(const Program& epilogue) {
  const int inputs = epilogue.input_count + 2;
  Program program = {inputs,
                     {{Function::subtract, {0, inputs - 2}}, {Function::multiply, {inputs, inputs - 1}}}};
  for (Instruction instruction : epilogue.instructions) {
    for (int& slot : std::span(instruction.operands).first(arity(instruction.function))) {
      if (slot == 0) {
        slot = inputs + 1;
      } else if (slot >= epilogue.input_count) {
        slot += 4;
      }
    }
    program.instructions.push_back(instruction);
  }
  return program;
}

/// Instance and group normalization: the moments of bands of pixels, their pooling, and one element-wise
/// pass.
void normalize_groups(Job& job, const Grouping& grouping) {
  const std::int64_t channels = grouping.channels();
  const std::int64_t band_pixels = std::max<std::int64_t>(job.machine.l1_bytes / 4 / channels, 64);
  const std::int64_t bands = ceil_div(grouping.pixels, band_pixels);
  const Layout moments = job.temporary({grouping.images, bands, 2, channels});
  const auto measure = [=, x = job.inputs[0],
                        kernel = kernels<LineKernels>(job.machine.isa).kernel_for(LineFunction::moments)](
                           Range share, const Frame& frame) {
    for (std::int64_t band = share.begin; band < share.end; ++band) {
      const std::int64_t first = band % bands * band_pixels;
      kernel.across({channels, std::min(band_pixels, grouping.pixels - first),
                     frame.at(x) + (band / bands * grouping.pixels + first) * channels, channels,
                     frame.at(moments) + band * 2 * channels, channels});
    }
  };
  job.steps.push_back(shared_step(job.machine, one_pass(job).seconds, {grouping.images * bands}, measure));

  const Layout centers = job.temporary(grouping.statistics_shape);
  const Layout factors = job.temporary(grouping.statistics_shape);
  const auto pool = [=, normalize = *job.node.as<op::Normalize>()](Range images, const Frame& frame) {
    for (std::int64_t image = images.begin; image < images.end; ++image) {
      pool_moments(grouping, normalize, frame.at(moments) + image * moments.strides[0], band_pixels,
                   frame.at(centers) + image * channels, frame.at(factors) + image * channels);
    }
  };
  const double seconds =
      Machine::seconds_for_vectors(4.0 * static_cast<double>(element_count(moments.shape)));
  job.steps.push_back(shared_step(job.machine, seconds, {grouping.images}, pool));

  std::vector<Layout> inputs = job.inputs;
  inputs.insert(inputs.end(), {centers, factors});
  job.steps.push_back(
      program_step(normalization_before(job.node.epilogue), inputs, job.outputs[0], job.machine));
}

std::optional<Cost> assess_normalize(const Problem& problem) {
  return one_pass_if(grouping_of(problem).has_value(), problem);
}

void prepare_normalize(Job& job) {
  const Grouping grouping = *grouping_of(job);
  if (grouping.pixels == 1) {
    normalize_lines(job, grouping);
  } else {
    normalize_groups(job, grouping);
  }
}

}  // namespace

void add_normalize_tactics(std::vector<Tactic>& table) {
  table.push_back({"normalize", Access::dense, assess_normalize, prepare_normalize});
}

}  // namespace strop::cpu
