#include "cpu/tactics/programs.h"

#include <algorithm>
#include <numeric>

namespace strop::cpu {

Program program_applying(Function function, int first_input) {
  Instruction instruction = {function};
  std::iota(instruction.operands.begin(), instruction.operands.begin() + arity(function), first_input);
  return {first_input + arity(function), {instruction}};
}

bool is_read_from(const Program& program, std::size_t first, int slot) {
  const auto reads_slot = [&](const Instruction& instruction) {
    return std::ranges::count(operands_of(instruction), slot) > 0;
  };
  return std::ranges::any_of(std::span(program.instructions).subspan(first), reads_slot);
}

Program remainder_of(const Program& program, int done) {
  Program rest = {program.input_count, {program.instructions.begin() + done, program.instructions.end()}};
  for (Instruction& instruction : rest.instructions) {
    for (int& slot : instruction.operands) {
      if (slot >= program.input_count) {
        slot = slot < program.input_count + done ? 0 : slot - done;
      }
    }
  }
  return rest;
}

double instruction_count(const Program& program) {
  constexpr double kTranscendental = 16;
  constexpr double kSimple = 3;  // with its load and store
  double count = 0;
  for (const Instruction& instruction : program.instructions) {
    const Function function = instruction.function;
    const bool is_transcendental =
        (function >= Function::sqrt && function <= Function::gelu_tanh) || function == Function::power;
    count += is_transcendental ? kTranscendental : kSimple;
  }
  return count;
}

}  // namespace strop::cpu
