// The tactic of kernels/window.cuh.

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <numeric>

#include "base/arithmetic.h"
#include "base/convert.h"
#include "cuda/tactics/slide.h"
#include "cuda/tactics/table.h"
#include "cuda/tactics/weights.h"

namespace strop::cuda {
namespace {

constexpr int kWindowThreads = 128;

/// The outputs of one thread.
struct Patch {
  std::int64_t channels = 1;
  std::int64_t height = 1;
  std::int64_t width = 1;
};

/// Bytes pass through float32, which is exact for a maximum and for sums of so many products.
bool suits_window_kernel(const Node& node, const Slides& slides) {
  constexpr std::int64_t kMostExactTaps = 256;
  const DType dtype = node.inputs[0]->dtype;
  if (const auto* pool = node.as<op::Pool>()) {
    return is_float(dtype) || (is_byte(dtype) && pool->pooling == op::Pooling::maximum);
  }
  if (node.as<op::IntegerConv>() != nullptr) {
    return is_depthwise(node) && has_fixed_weights(node) && slides.all(&Slide::size) <= kMostExactTaps;
  }
  return is_depthwise(node) && is_float(dtype);
}

std::int64_t threads_for(const Problem& problem, const Slides& slides, const Patch& patch) {
  const Shape& shape = problem.outputs[0].shape();
  return shape.front() * slides.axes[0].output * ceil_div(slides.axes[1].output, patch.height) *
         ceil_div(slides.axes[2].output, patch.width) * shape.back() / patch.channels;
}

std::int64_t cells_under(const Slides& slides, const Patch& patch) {
  const auto along = [](const Slide& axis, std::int64_t outputs) {
    return (outputs - 1) * axis.step + axis.size;
  };
  return slides.axes[0].size * along(slides.axes[1], patch.height) * along(slides.axes[2], patch.width);
}

double estimate_window(const Problem& problem, const Slides& slides, const Patch& patch) {
  constexpr double kLatency = 900;
  constexpr double kInstructionsPerCycle = 90;
  const std::int64_t outputs = patch.channels * patch.height * patch.width;
  const std::int64_t taps = slides.all(&Slide::size);
  const std::int64_t loading = cells_under(slides, patch) * (6 + 2 * patch.channels) + taps * 3;
  const auto instructions = static_cast<double>(60 + loading + outputs * (taps + 4));
  const auto threads = static_cast<double>(threads_for(problem, slides, patch));
  const double shared = threads * instructions / problem.chip->multiprocessors / kInstructionsPerCycle;
  return problem.chip->seconds_for(kLatency + std::max(shared, 2 * instructions), problem.bytes());
}

void write_fold(Job& job, KernelWriter& kernel, const Problem& problem) {
  const Node& node = *problem.node;
  const bool is_integer = node.as<op::IntegerConv>() != nullptr;
  kernel.flag("kHasZeroPoint", is_integer);
  if (const auto* pool = node.as<op::Pool>()) {
    constexpr std::array kFolds = {"Fold::maximum", "Fold::average", "Fold::padded_average"};
    kernel.constant("kFold", kFolds.at(static_cast<std::size_t>(pool->pooling)));
    kernel.flag("kHasConstantWeights", false);
    return;
  }
  Operand weights = problem.inputs[1];
  if (is_integer) {
    weights = job.packed(node, "taps", DType::f32, weights.shape(), [&node](std::byte* to) {
      const Tensor centred = weights_as(node, DType::f32);
      std::memcpy(to, centred.data(), centred.byte_size());
    });
    kernel.input("ZeroPoint", problem.inputs[2], {});
  }
  kernel.constant("kFold", "Fold::weighted");
  kernel.flag("kHasConstantWeights", weights.is_constant());
  kernel.input("Weights", weights, Matrix::by_last_axis(weights.rank()));
}

void add_window(Job& job, const Problem& problem, const Slides& slides, const Patch& patch) {
  const Operand& output = problem.outputs[0];
  const Matrix pixels = Matrix::by_last_axis(output.rank());
  KernelWriter kernel("window", "window");
  slides.write(kernel);
  write_fold(job, kernel, problem);
  kernel.input("Input", problem.inputs[0], pixels);
  kernel.epilogue("Finish", problem.epilogue, pixels);
  kernel.output("Output", output, pixels);
  kernel.number("kImages", output.shape().front());
  kernel.number("kChannels", output.shape().back());
  kernel.number("kWidth", patch.channels);
  kernel.number("kPatchHeight", patch.height);
  kernel.number("kPatchWidth", patch.width);
  const std::int64_t blocks = ceil_div(threads_for(problem, slides, patch), kWindowThreads);
  job.add(
      std::move(kernel).finish({.blocks = {blocks, 1, 1}, .threads = kWindowThreads, .resident_blocks = 3}));
}

/// A patch gains only where neighbouring windows overlap, and needs a tidy amount of code.
bool is_worth_offering(const Slides& slides, const Patch& patch) {
  constexpr std::int64_t kMostCells = 64;
  constexpr std::int64_t kMostOutputs = 32;
  const auto gains = [](const Slide& axis, std::int64_t outputs) {
    return outputs == 1 || (axis.dilation == 1 && axis.size > axis.step && axis.output >= outputs);
  };
  return patch.height * patch.width == 1 ||
         (gains(slides.axes[1], patch.height) && gains(slides.axes[2], patch.width) &&
          cells_under(slides, patch) <= kMostCells &&
          patch.channels * patch.height * patch.width <= kMostOutputs);
}

}  // namespace

std::vector<Offer> offer_window(const Problem& problem) {
  const std::optional<Slides> slides = Slides::of(*problem.node);
  if (!slides || !suits_window_kernel(*problem.node, *slides)) {
    return {};
  }
  const Operand& input = problem.inputs[0];
  const std::int64_t widest = std::gcd(input.shape().back(), std::min(kWidest, elements_in(16, input.dtype)));
  std::vector<Offer> offers;
  for (std::int64_t channels = widest; channels >= 1 && 4 * channels >= widest; channels /= 2) {
    for (const Patch& patch :
         {Patch{channels, 1, 1}, Patch{channels, 1, 2}, Patch{channels, 2, 2}, Patch{channels, 1, 4},
          Patch{channels, 4, 1}, Patch{channels, 4, 2}, Patch{channels, 4, 4}}) {
      if (is_worth_offering(*slides, patch)) {
        offers.push_back({fmt::format("window_{}x{}x{}", patch.height, patch.width, patch.channels),
                          estimate_window(problem, *slides, patch),
                          [&problem, slides, patch](Job& job) { add_window(job, problem, *slides, patch); }});
      }
    }
  }
  return offers;
}

}  // namespace strop::cuda
