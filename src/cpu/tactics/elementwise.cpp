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
  job.steps.push_back(program_step(*program_of(job.node), job.inputs, job.outputs[0], job.machine));
}

}  // namespace

void add_elementwise_tactics(std::vector<Tactic>& table) {
  table.push_back({"elementwise", Access::rows, assess_elementwise, prepare_elementwise});
}

}  // namespace strop::cpu
