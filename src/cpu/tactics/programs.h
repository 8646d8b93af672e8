#pragma once

// What tactics ask of an element-wise Program, and how they take it apart.

#include <cstddef>
#include <span>

#include "graph/program.h"

namespace strop::cpu {

/// The slots that the instruction reads.
inline std::span<const int> operands_of(const Instruction& instruction) {
  return std::span(instruction.operands).first(arity(instruction.function));
}

/// The program that applies a function to its inputs from `first_input` on.
Program program_applying(Function function, int first_input = 0);

/// Whether a slot is read by any instruction from `first` on.
bool is_read_from(const Program& program, std::size_t first, int slot);

/// The program that is left once the result of its first `done` instructions has replaced input 0.
Program remainder_of(const Program& program, int done);

/// About how many vector instructions a program takes for each vector of results.
double instruction_count(const Program& program);

}  // namespace strop::cpu
