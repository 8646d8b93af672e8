#include "graph/folding_budget.h"

#include <algorithm>
#include <cmath>

#include "base/overloaded.h"
#include "graph/query.h"

namespace strop {
namespace {

constexpr double kStepsPerGivenElement = 64;
constexpr double kFreeSteps = 1024;
constexpr double kMultiplyAddsPerStep = 16;

// The elements that a sample reads along each axis.
constexpr double kLinearTaps = 2;
constexpr double kCubicTaps = 4;

double real_size(const Tensor& tensor) {
  return static_cast<double>(tensor.size());
}

/// The size of the axis that is so many places from the end.
double real_size(const Tensor& tensor, std::size_t place) {
  return static_cast<double>(tensor.shape()[tensor.shape().size() - place]);
}

/// An upper bound, for the operators that work much harder than their elements show.
double multiply_adds(const Op& op, std::span<const Tensor> in, double results) {
  if (is_matrix_product(op)) {
    return results * real_size(in[0], 1);
  }
  if (holds_any<op::Conv, op::ConvTranspose, op::IntegerConv>(op)) {
    return results * real_size(in[1]) / std::max(real_size(in[1], 1), 1.0);
  }
  const auto attention = [&](const op::Attention& /*op*/) {
    const double scores = results / std::max(real_size(in[2], 1), 1.0) * real_size(in[1], 2);
    return scores * (real_size(in[1], 1) + real_size(in[2], 1));
  };
  const auto grid_sample = [&](const op::GridSample& /*op*/) {
    return results * std::pow(kCubicTaps, real_size(in[1], 1));
  };
  const auto roi_align = [&](const op::RoiAlign& align) {
    const double samples = align.samples > 0 ? static_cast<double>(align.samples) : kMostBinSamples;
    return results * std::pow(kLinearTaps * samples, 2);
  };
  return std::visit(Overloaded{
                        attention,
                        grid_sample,
                        roi_align,
                        [&](const op::Recurrent&) { return real_size(in[0]) * real_size(in[1], 2); },
                        [&](const op::Dft&) { return real_size(in[0]) * real_size(in[0], 2); },
                        [&](const op::Determinant&) { return real_size(in[0]) * real_size(in[0], 1); },
                        [&](const op::NonMaxSuppression&) { return real_size(in[1]) * real_size(in[1], 1); },
                        [&](const op::Pool& pool) {
                          double cells = 1;
                          for (const WindowAxis& axis : pool.window) {
                            cells *= static_cast<double>(axis.size);
                          }
                          return results * cells;
                        },
                        [](const auto&) { return 0.0; },
                    },
                    op);
}

}  // namespace

void FoldingBudget::earn(const Tensor& constant) {
  steps_ += kStepsPerGivenElement * real_size(constant);
}

bool FoldingBudget::spend(const Op& op, std::span<const Tensor> inputs, const std::vector<Type>& outputs) {
  double results = 0;
  for (const Type& output : outputs) {
    results += is_constant(output.shape) ? static_cast<double>(element_count(to_shape(output.shape))) : 0;
  }
  // A selection reads only what it gives, and a Reshape shares its input's memory.
  double operands = 0;
  if (!holds_any<op::Slice, op::Gather, op::GatherElements, op::GatherND>(op)) {
    for (const Tensor& input : inputs) {
      operands += real_size(input);
    }
  }
  const double steps =
      std::max({results, operands, multiply_adds(op, inputs, results) / kMultiplyAddsPerStep});
  if (steps <= kFreeSteps || holds_any<op::Reshape>(op)) {
    return true;
  }
  if (steps > steps_) {
    return false;
  }
  steps_ -= steps;
  return true;
}

}  // namespace strop
