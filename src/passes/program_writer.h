#pragma once

#include <vector>

#include "graph/graph.h"

namespace strop::passes {

/// Whether a Program can hold the node: float32 arithmetic, a comparison of floats, or a select of them.
bool is_programmable(const Node& node);

/// A program, and the values that its inputs stand for.
struct BoundProgram {
  Program program;
  std::vector<Value*> inputs;
};

/// Writes the program that computes `result` with `nodes`. Where `first_input` is given, it is input 0, and
/// what depends on it comes first, both among the instructions and among the operands of a sum or product.
BoundProgram write_program(const std::vector<Node*>& nodes, Value* result, Value* first_input);

}  // namespace strop::passes
