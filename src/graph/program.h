#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace strop {

/// A function of one element from each operand. The operands share a type, which is also the result's,
/// unless a comment says otherwise. Integer arithmetic wraps, and integer division by zero gives zero.
enum class Function : std::uint8_t {
  // One operand.
  abs,
  negate,
  sign,
  floor,
  ceil,
  round,  ///< halves go to the even neighbour
  sqrt,
  rsqrt,
  exp,
  log,
  sin,
  cos,
  tan,
  asin,
  acos,
  atan,
  sinh,
  cosh,
  tanh,
  asinh,
  acosh,
  atanh,
  erf,
  sigmoid,
  softplus,
  silu,        ///< x * sigmoid(x)
  gelu,        ///< the exact form, with erf
  gelu_tanh,   ///< the approximation with tanh
  hard_swish,  ///< x * clamp(x / 6 + 1 / 2, 0, 1)
  is_nan,      ///< gives a boolean
  bit_not,     ///< logical on booleans, as are the other bit functions

  // Two operands.
  add,
  subtract,
  multiply,
  divide,     ///< integers round towards zero
  modulo,     ///< takes the divisor's sign
  remainder,  ///< takes the dividend's sign
  power,
  minimum,  ///< a NaN in the first operand gives NaN, as it does for maximum and clamp
  maximum,
  atan2,
  prelu,       ///< x < 0 ? x * slope : x
  equal,       ///< gives a boolean
  less,        ///< gives a boolean
  less_equal,  ///< gives a boolean
  bit_and,
  bit_or,
  bit_xor,
  shift_left,
  shift_right,

  // Three operands.
  select,        ///< condition ? a : b, with a boolean condition
  clamp,         ///< minimum(maximum(x, low), high)
  multiply_add,  ///< a * b + c
};

int arity(Function function);
std::string_view name_of(Function function);
bool gives_boolean(Function function);
bool is_commutative(Function function);

struct Instruction {
  Function function = Function::add;
  std::array<int, 3> operands = {};  ///< slots; those past the function's arity are 0

  bool operator==(const Instruction&) const = default;
};

/// A chain of element-wise float32 arithmetic. Slots below `input_count` are the inputs, broadcast against
/// each other; instruction i fills slot `input_count + i`, and the last slot is the result. Booleans inside
/// a program are the floats 0 and 1, and the bit functions do not occur.
struct Program {
  int input_count = 1;
  std::vector<Instruction> instructions;

  bool empty() const { return instructions.empty(); }
  bool operator==(const Program&) const = default;
};

/// The functions in order, such as "add, maximum".
std::string to_string(const Program& program);

}  // namespace strop
