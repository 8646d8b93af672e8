#include <algorithm>

#include "base/arithmetic.h"
#include "cpu/tactics/interpreter.h"
#include "cpu/tactics/table.h"

namespace strop::cpu {
namespace {

/// The node's arithmetic as a program, if it is element-wise on floats.
std::optional<Program> program_of(const Node& node) {
  const auto* chain = node.as<op::Elementwise>();
  const auto* apply = node.as<op::Apply>();
  if ((chain == nullptr && apply == nullptr) || !is_plain_float(node)) {
    return std::nullopt;
  }
  if (chain != nullptr) {
    return chain->program;
  }
  Program program = {arity(apply->function), {{apply->function}}};
  for (int operand = 0; operand < program.input_count; ++operand) {
    program.instructions[0].operands[operand] = operand;
  }
  return program;
}

std::optional<Cost> assess_elementwise(const Problem& problem) {
  const std::optional<Program> program = program_of(problem.node);
  if (!program) {
    return std::nullopt;
  }
  const auto count = static_cast<double>(element_count(problem.output_shape()));
  return Cost{problem.machine.seconds_for(count * (instruction_count(*program) + 2))};
}

void prepare_elementwise(Job& job) {
  std::vector<Layout> tensors;
  for (const Layout& input : job.inputs) {
    tensors.push_back(broadcast_to(input, job.outputs[0].shape));
  }
  tensors.push_back(job.outputs[0]);
  merge_axes(tensors, job.outputs[0].rank());
  // Dropping a last axis of size one can leave a strided axis in its place.
  const auto is_strided = [](const Layout& tensor) {
    return tensor.rank() == 0 || (tensor.strides.back() != 0 && tensor.strides.back() != 1);
  };
  if (std::ranges::any_of(tensors, is_strided)) {
    for (Layout& tensor : tensors) {
      tensor.shape.push_back(1);
      tensor.strides.push_back(1);
    }
  }
  const Layout output = tensors.back();
  tensors.pop_back();
  const Interpreter interpreter(*program_of(job.node), tensors, output, job.machine.isa);

  const std::int64_t columns = output.shape.back();
  const std::int64_t rows = element_count(output.shape) / columns;
  const std::int64_t lanes = job.machine.lanes();
  const Range vectors = {0, ceil_div(columns, lanes)};
  const bool by_rows = rows >= std::min<std::int64_t>(vectors.size(), 8 * job.machine.threads);
  const std::int64_t tasks =
      job.machine.task_count(assess_elementwise(job)->seconds, by_rows ? rows : vectors.size());
  const auto run = [=](std::int64_t task, const Frame& frame) {
    if (tasks == 1) {
      interpreter.run({0, rows}, {0, columns}, frame);
    } else if (by_rows) {
      interpreter.run(Range{0, rows}.piece(task, tasks), {0, columns}, frame);
    } else {
      const Range share = vectors.piece(task, tasks);
      interpreter.run({0, rows}, {share.begin * lanes, std::min(share.end * lanes, columns)}, frame);
    }
  };
  job.steps.push_back({tasks, run});
}

}  // namespace

void add_elementwise_tactics(std::vector<Tactic>& table) {
  table.push_back({"elementwise", Access::rows, assess_elementwise, prepare_elementwise});
}

}  // namespace strop::cpu
