#include "cpu/tactics/interpreter.h"
#include "cpu/tactics/programs.h"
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
  return chain != nullptr ? chain->program : program_applying(apply->function);
}

std::optional<Cost> assess_elementwise(const Problem& problem) {
  const std::optional<Program> program = program_of(problem.node);
  if (!program) {
    return std::nullopt;
  }
  const double count = problem.output_size();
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
