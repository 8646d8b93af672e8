#include "graph/program.h"

namespace strop {
namespace {

constexpr std::array<std::string_view, static_cast<std::size_t>(Function::multiply_add) + 1> kFunctionNames =
    {"abs",        "negate",      "sign",   "floor",     "ceil",        "round",   "sqrt",    "rsqrt",
     "exp",        "log",         "sin",    "cos",       "tan",         "asin",    "acos",    "atan",
     "sinh",       "cosh",        "tanh",   "asinh",     "acosh",       "atanh",   "erf",     "sigmoid",
     "softplus",   "silu",        "gelu",   "gelu_tanh", "hard_swish",  "is_nan",  "bit_not", "add",
     "subtract",   "multiply",    "divide", "modulo",    "remainder",   "power",   "minimum", "maximum",
     "atan2",      "prelu",       "equal",  "less",      "less_equal",  "bit_and", "bit_or",  "bit_xor",
     "shift_left", "shift_right", "select", "clamp",     "multiply_add"};
static_assert(kFunctionNames.back() == "multiply_add");

}  // namespace

int arity(Function function) {
  static_assert(kFunctionNames.back() == "multiply_add", "a later function needs its arity here");
  if (function < Function::add) {
    return 1;
  }
  return function < Function::select ? 2 : 3;
}

std::string_view name_of(Function function) {
  return kFunctionNames.at(static_cast<std::size_t>(function));
}

bool gives_boolean(Function function) {
  return function == Function::is_nan || function == Function::equal || function == Function::less ||
         function == Function::less_equal;
}

bool is_commutative(Function function) {
  switch (function) {
    case Function::add:
    case Function::multiply:
    case Function::minimum:
    case Function::maximum:
    case Function::equal:
    case Function::bit_and:
    case Function::bit_or:
    case Function::bit_xor:
      return true;
    default:
      return false;
  }
}

std::string to_string(const Program& program) {
  std::string text;
  for (const Instruction& instruction : program.instructions) {
    text += text.empty() ? "" : ", ";
    text += name_of(instruction.function);
  }
  return text;
}

}  // namespace strop
