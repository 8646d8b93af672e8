// The tactic of kernels/recurrent.cuh.

#include <fmt/core.h>

#include <algorithm>

#include "base/arithmetic.h"
#include "base/convert.h"
#include "cuda/kernel_writer.h"
#include "cuda/tactics/table.h"

namespace strop::cuda {
namespace {

/// Three vectors of state, and the products of four gates.
std::size_t state_bytes(std::int64_t units) {
  return 7 * units * sizeof(float);
}

void add_recurrence(Job& job, const Problem& problem) {
  const op::Recurrent& cell = *problem.node->as<op::Recurrent>();
  const Shape& shape = problem.outputs[0].shape();
  KernelWriter kernel("recurrent", "recurrent");
  constexpr std::array kInputs = {"Inputs", "Weights", "FirstHidden", "Extra"};
  for (std::size_t index = 0; index < kInputs.size(); ++index) {
    kernel.input(kInputs[index], problem.inputs[index], Matrix::by_last_axis(problem.inputs[index].rank()));
  }
  constexpr std::array kOutputs = {"States", "LastHidden", "LastCell"};
  for (std::size_t index = 0; index < problem.outputs.size(); ++index) {
    kernel.output(kOutputs.at(index), problem.outputs[index],
                  Matrix::by_last_axis(problem.outputs[index].rank()));
  }
  kernel.constant("kCell", fmt::format("Cell({})", static_cast<int>(cell.cell)));
  kernel.flag("kReverse", cell.reverse);
  kernel.real("kClip", cell.cell_clip);
  kernel.number("kSteps", shape[0]);
  kernel.number("kBatch", shape[1]);
  kernel.number("kUnits", shape[2]);
  const std::int64_t threads = std::min<std::int64_t>(round_up(problem.inputs[1].shape()[1], 32), 1024);
  job.add(std::move(kernel).finish({.blocks = {shape[1], 1, 1},
                                    .threads = static_cast<int>(threads),
                                    .shared_bytes = state_bytes(shape[2])}));
}

}  // namespace

std::vector<Offer> offer_recurrent(const Problem& problem) {
  if (problem.node->as<op::Recurrent>() == nullptr || !is_float(problem.inputs[0].dtype) ||
      state_bytes(problem.outputs[0].shape()[2]) > problem.chip->shared_bytes) {
    return {};
  }
  const auto steps = static_cast<double>(problem.outputs[0].shape()[0]);
  const double cycles = steps * (1000 + problem.inputs[1].bytes() / 40);
  return {{"recurrent", problem.chip->seconds_for(cycles, problem.bytes()),
           [&problem](Job& job) { add_recurrence(job, problem); }}};
}

}  // namespace strop::cuda
