#include <algorithm>
#include <cmath>
#include <functional>
#include <numbers>

#include "base/error.h"
#include "base/odometer.h"
#include "reference/layout.h"
#include "reference/numbers.h"
#include "reference/operators.h"

namespace strop::reference {
namespace {

double logistic(double x) {
  return 1 / (1 + std::exp(-x));
}

double transcendental(Function function, double x) {
  switch (function) {
    case Function::sqrt:
      return std::sqrt(x);
    case Function::rsqrt:
      return 1 / std::sqrt(x);
    case Function::exp:
      return std::exp(x);
    case Function::log:
      return std::log(x);
    case Function::sin:
      return std::sin(x);
    case Function::cos:
      return std::cos(x);
    case Function::tan:
      return std::tan(x);
    case Function::asin:
      return std::asin(x);
    case Function::acos:
      return std::acos(x);
    case Function::atan:
      return std::atan(x);
    case Function::sinh:
      return std::sinh(x);
    case Function::cosh:
      return std::cosh(x);
    case Function::tanh:
      return std::tanh(x);
    case Function::asinh:
      return std::asinh(x);
    case Function::acosh:
      return std::acosh(x);
    case Function::atanh:
      return std::atanh(x);
    case Function::erf:
      return std::erf(x);
    case Function::sigmoid:
      return logistic(x);
    case Function::softplus:
      return larger(x, 0.0) + std::log1p(std::exp(-std::abs(x)));
    case Function::silu:
      return x * logistic(x);
    case Function::gelu:
      return x * std::erfc(-x / std::numbers::sqrt2) / 2;
    case Function::gelu_tanh:
      return x * logistic(2 * std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x));
    default:
      fail("{} does not take floats", name_of(function));
  }
}

/// Turns a remainder with the dividend's sign into one with the divisor's.
template <class T>
T with_divisor_sign(T remainder, T divisor) {
  return remainder != 0 && (remainder > 0) != (divisor > 0) ? remainder + divisor : remainder;
}

/// The functions that floats have their own way with.
double apply_specially(Function function, double a, double b) {
  switch (function) {
    case Function::abs:
      return std::abs(a);
    case Function::floor:
      return std::floor(a);
    case Function::ceil:
      return std::ceil(a);
    case Function::round:
      return std::nearbyint(a);
    case Function::hard_swish:
      return a * std::clamp(a / 6 + 0.5, 0.0, 1.0);
    case Function::divide:
      return a / b;
    case Function::modulo:
      return with_divisor_sign(std::fmod(a, b), b);
    case Function::remainder:
      return std::fmod(a, b);
    case Function::power:
      return std::pow(a, b);
    case Function::atan2:
      return std::atan2(a, b);
    default:
      return transcendental(function, a);
  }
}

template <std::integral T>
T integer_power(T base, T exponent) {
  if (std::cmp_less(exponent, 0) && base != 1 && std::cmp_not_equal(base, -1)) {
    return 0;
  }
  T result = 1;
  for (auto bits = static_cast<std::uint64_t>(exponent); bits != 0; bits >>= 1, base *= base) {
    result *= (bits & 1) != 0 ? base : 1;
  }
  return result;
}

/// The functions that integers have their own way with.
template <std::integral T>
T apply_specially(Function function, T a, T b) {
  const bool shifts_all_out = static_cast<std::uint64_t>(b) >= 64;
  const bool by_minus_one = std::cmp_equal(b, -1);  // which the processor refuses for the lowest integer
  switch (function) {
    case Function::abs:
      return a > 0 ? a : -a;
    case Function::floor:
    case Function::ceil:
    case Function::round:
      return a;
    case Function::divide:
      return b == 0 || by_minus_one ? a * b : a / b;
    case Function::modulo:
      return b == 0 || by_minus_one ? 0 : with_divisor_sign<T>(a % b, b);
    case Function::remainder:
      return b == 0 || by_minus_one ? 0 : a % b;
    case Function::power:
      return integer_power(a, b);
    case Function::bit_not:
      return ~a;
    case Function::bit_and:
      return a & b;
    case Function::bit_or:
      return a | b;
    case Function::bit_xor:
      return a ^ b;
    case Function::shift_left:
      return shifts_all_out ? 0 : a << b;
    case Function::shift_right:
      return shifts_all_out ? a >> 63 >> 1 : a >> b;
    default:
      fail("{} does not take integers", name_of(function));
  }
}

template <class T>
T apply_function(Function function, T a, T b, T c) {
  const T zero = 0;
  switch (function) {
    case Function::negate:
      return -a;
    case Function::sign:
      return a == zero || is_nan(a) ? a : static_cast<T>(a > zero ? 1 : -1);
    case Function::is_nan:
      return is_nan(a);
    case Function::add:
      return a + b;
    case Function::subtract:
      return a - b;
    case Function::multiply:
      return a * b;
    case Function::minimum:
      return smaller(a, b);
    case Function::maximum:
      return larger(a, b);
    case Function::prelu:
      return a < zero ? a * b : a;
    case Function::equal:
      return a == b;
    case Function::less:
      return a < b;
    case Function::less_equal:
      return a <= b;
    case Function::select:
      return a != zero ? b : c;
    case Function::clamp:
      return smaller(larger(a, b), c);
    case Function::multiply_add:
      return a * b + c;
    default:
      return apply_specially(function, a, b);
  }
}

/// The function of operands that have one shape, computed and returned in T.
template <class T>
Tensor apply_in(Function function, Tensors operands) {
  for (Tensor& operand : operands) {
    operand = convert(operand, dtype_of<T>());
  }
  operands.resize(3, Tensor(operands[0]));
  const T* a = elements<T>(operands[0]);
  const T* b = elements<T>(operands[1]);
  const T* c = elements<T>(operands[2]);
  Tensor result(dtype_of<T>(), operands[0].shape());
  for (T& element : result.values<T>()) {
    element = apply_function(function, *a++, *b++, *c++);
  }
  return result;
}

/// Broadcasts the inputs and has `body` compute the result, a block at a time, so that working in a wide
/// type takes little memory. What `body` gives is converted to the result's type.
Tensor blockwise(const Call& call, const std::function<Tensor(Tensors)>& body) {
  constexpr std::int64_t kBlockElements = 8192;

  Tensor result(call.dtype(), call.shape());
  Shape shape = result.shape();
  shape.insert(shape.begin(), 1);
  std::vector<Strides> strides;
  for (const Tensor& input : call.inputs) {
    strides.push_back(strides_as(input, shape));
  }
  // A block is a range along the outermost axis of which it can hold a whole slice.
  const Strides dense = dense_strides(shape);
  const auto axis = std::ranges::count_if(dense, [](std::int64_t stride) { return stride > kBlockElements; });
  const std::int64_t step = kBlockElements / dense[axis];

  std::byte* to = result.data();
  for (Odometer at({shape.begin(), shape.begin() + axis}); !at.done(); at.next()) {
    for (std::int64_t start = 0; start < shape[axis]; start += step) {
      Shape block(shape.begin() + axis, shape.end());
      block[0] = std::min(step, shape[axis] - start);
      Tensors operands;
      for (std::size_t i = 0; i < strides.size(); ++i) {
        operands.push_back(strided(call[i], block, {strides[i].begin() + axis, strides[i].end()},
                                   at.offset(strides[i]) + start * strides[i][axis]));
      }
      const Tensor part = convert(body(std::move(operands)), call.dtype());
      to = std::copy_n(part.data(), part.byte_size(), to);
    }
  }
  return result;
}

}  // namespace

Tensor compute(const op::Apply& op, const Call& call) {
  const DType dtype = call.inputs.back().dtype();
  if (dtype == DType::boolean && op.function == Function::bit_not) {
    return compute(op::Apply{Function::equal}, {{call[0], Tensor::zeros(dtype, {})}, call.output});
  }
  // A double has the bits to give a narrower float's sum, product, quotient and root correctly rounded.
  auto apply = apply_in<double>;
  if (!is_float(dtype)) {
    apply = dtype == DType::u64 ? apply_in<std::uint64_t> : apply_in<std::int64_t>;
  }
  return blockwise(call, [&](Tensors operands) { return apply(op.function, std::move(operands)); });
}

Tensor compute(const op::Elementwise& op, const Call& call) {
  return blockwise(call, [&](Tensors slots) {
    for (const Instruction& instruction : op.program.instructions) {
      Tensors operands;
      for (int i = 0; i < arity(instruction.function); ++i) {
        operands.push_back(slots[instruction.operands[i]]);
      }
      slots.push_back(convert(apply_in<double>(instruction.function, std::move(operands)), DType::f32));
    }
    return slots.back();
  });
}

Tensor compute(const op::IntegerElementwise& op, const Call& call) {
  return compute(op::Elementwise{op.program}, call);  // which converts on the way in and on the way out
}

Tensor compute(const op::Cast& op, const Call& call) {
  return convert(call[0], op.dtype);
}

Tensor compute(const op::Reinterpret& op, const Call& call) {
  return Tensor(op.dtype, call.shape(), call[0].data()).clone();
}

Tensor compute(const op::Quantize& /*op*/, const Call& call) {
  return blockwise(call, [](const Tensors& x) {
    // The quotient has the scale's precision, which decides the values that lie near a half.
    const Tensor quotient = convert(apply_in<double>(Function::divide, {x[0], x[1]}), x[1].dtype());
    return apply_in<double>(Function::add, {apply_in<double>(Function::round, {quotient}), x[2]});
  });
}

Tensor compute(const op::Dequantize& /*op*/, const Call& call) {
  return blockwise(call, [](const Tensors& x) {
    return apply_in<double>(Function::multiply, {apply_in<double>(Function::subtract, {x[0], x[2]}), x[1]});
  });
}

}  // namespace strop::reference
