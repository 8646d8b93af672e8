#include "cpu/tactics/epilogue.h"

#include <algorithm>
#include <cmath>

#include "cpu/tactics/programs.h"
#include "graph/query.h"

namespace strop::cpu {

Epilogue::Epilogue(const Job& job, bool in_registers) {
  const Program& program = job.node.epilogue;
  int done = 0;
  for (; in_registers && done < std::ssize(program.instructions); ++done) {
    const int slot = done == 0 ? 0 : program.input_count + done - 1;
    if (is_read_from(program, done + 1, slot) || !absorb(program.instructions[done], slot, job)) {
      break;
    }
  }
  if (done < std::ssize(program.instructions)) {
    std::vector<Layout> inputs(job.inputs.end() - program.input_count, job.inputs.end());
    inputs.front() = job.outputs[0];
    const Program rest = remainder_of(program, done);
    rest_ = Interpreter(rest, inputs, job.outputs[0], job.machine.isa);
    Interpreter flat = Interpreter::flat(rest, inputs, job.outputs[0], job.machine.isa);
    if (flat.columns() > rest_.columns()) {
      flat_rest_ = std::move(flat);
    }
  }
}

/// Takes the instruction into the Finish, if that can apply it next to the value in `running_slot`.
bool Epilogue::absorb(const Instruction& instruction, int running_slot, const Job& job) {
  std::array<int, 3> slots = instruction.operands;
  if (instruction.function == Function::add && slots[1] == running_slot) {
    std::swap(slots[0], slots[1]);
  }
  const int input_count = job.node.epilogue.input_count;
  const auto is_input = [&](int slot) { return slot > 0 && slot < input_count; };
  if (slots[0] != running_slot || !is_input(slots[1])) {
    return false;
  }
  const auto position_of = [&](int slot) { return job.inputs.size() - input_count + slot; };
  const auto scalar = [&](int slot) {
    const auto known = is_input(slot) ? scalar_of(job.node.inputs[position_of(slot)]) : std::nullopt;
    return static_cast<float>(known.value_or(NAN));
  };
  const auto clamp = [&](float low, float high) {
    if (!(low <= high)) {
      return false;
    }
    constants_.low = std::clamp(constants_.low, low, high);
    constants_.high = std::clamp(constants_.high, low, high);
    clamps_ = true;
    return true;
  };
  switch (instruction.function) {
    case Function::maximum:
      return clamp(scalar(slots[1]), Finish().high);
    case Function::minimum:
      return clamp(Finish().low, scalar(slots[1]));
    case Function::clamp:
      return clamp(scalar(slots[1]), scalar(slots[2]));
    case Function::add:
      break;
    default:
      return false;
  }

  const Layout& term = job.inputs[position_of(slots[1])];
  const Shape& shape = job.outputs[0].shape;
  const std::int64_t count = element_count(term.shape);
  if (clamps_ || addend_) {
    return false;
  }
  if (!bias_ && count == shape.back() && (count == 1 || term.shape.back() == count)) {
    bias_ = term;
    return true;
  }
  if (term.shape == shape && term.pitch()) {
    addend_ = term;
    constants_.addend_stride = *term.pitch();
    return true;
  }
  return false;
}

}  // namespace strop::cpu
