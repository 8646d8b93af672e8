#include "cpu/kernels/elementwise.h"

#include <cmath>

#include "cpu/kernels/math.h"
#include "cpu/kernels/sweep.h"

namespace strop::cpu::HWY_NAMESPACE {
namespace {

template <class Formula, int... kOperand>
void apply_to_block(const BlockOperation& block) {
  cover_block(block, sizeof...(kOperand), sweep<Formula, kOperand...>);
}

template <class Formula>
BlockKernel kernel(Formula /*formula*/) {
  if constexpr (std::is_invocable_v<Formula, Vector>) {
    return apply_to_block<Formula, 0>;
  } else if constexpr (std::is_invocable_v<Formula, Vector, Vector>) {
    return apply_to_block<Formula, 0, 1>;
  } else {
    return apply_to_block<Formula, 0, 1, 2>;
  }
}

/// The C library's function on each lane, for what networks hardly use.
template <auto kFunction, class... Vectors>
Vector lane_by_lane(Vectors... operands) {
  float values[2][kLanes];
  int count = 0;
  (AllLanes::store(operands, values[count++]), ...);
  for (int lane = 0; lane < kLanes; ++lane) {
    if constexpr (sizeof...(operands) == 1) {
      values[0][lane] = kFunction(values[0][lane]);
    } else {
      values[0][lane] = kFunction(values[0][lane], values[1][lane]);
    }
  }
  return AllLanes::load(values[0]);
}

template <float (*kFunction)(float)>
BlockKernel library_kernel() {
  return kernel([](Vector x) { return lane_by_lane<kFunction>(x); });
}

template <int kQuarterTurns, float (*kFunction)(float)>
HWY_INLINE Vector sine_or_cosine(Vector x) {
  const bool in_range = hn::AllTrue(kFloats, hn::Abs(x) <= splat(kLargestAngle));
  return in_range ? shifted_sine<kQuarterTurns>(x) : lane_by_lane<kFunction>(x);
}

HWY_INLINE Vector truth(hn::Mask<Floats> mask) {
  return hn::IfThenElseZero(mask, splat(1));
}

HWY_INLINE Vector power(Vector base, Vector exponent) {
  // Through the logarithm, the error grows with the result's; that is small enough within e^-16 to e^16.
  const Vector logarithm = exponent * log(base);
  if (hn::AllTrue(kFloats, hn::Abs(logarithm) < splat(16))) {
    return exp(logarithm);
  }
  return lane_by_lane<powf>(base, exponent);
}

HWY_INLINE Vector modulo(Vector a, Vector b) {
  const Vector rest = lane_by_lane<fmodf>(a, b);
  const auto wrong_sign = hn::And(rest != zero(), hn::Xor(rest < zero(), b < zero()));
  return hn::IfThenElse(wrong_sign, rest + b, rest);
}

BlockKernel unary_kernel(Function function) {
  switch (function) {
    case Function::abs:
      return kernel([](Vector x) { return hn::Abs(x); });
    case Function::negate:
      return kernel([](Vector x) { return hn::Neg(x); });
    case Function::sign:
      return kernel(
          [](Vector x) { return hn::IfThenElse(hn::Abs(x) > zero(), hn::CopySign(splat(1), x), x); });
    case Function::floor:
      return kernel([](Vector x) { return hn::Floor(x); });
    case Function::ceil:
      return kernel([](Vector x) { return hn::Ceil(x); });
    case Function::round:
      return kernel([](Vector x) { return hn::Round(x); });
    case Function::sqrt:
      return kernel([](Vector x) { return hn::Sqrt(x); });
    case Function::rsqrt:
      return kernel([](Vector x) { return splat(1) / hn::Sqrt(x); });
    case Function::exp:
      return kernel([](Vector x) { return exp(x); });
    case Function::log:
      return kernel([](Vector x) { return log(x); });
    case Function::sin:
      return kernel([](Vector x) { return sine_or_cosine<0, sinf>(x); });
    case Function::cos:
      return kernel([](Vector x) { return sine_or_cosine<1, cosf>(x); });
    case Function::tan:
      return library_kernel<tanf>();
    case Function::asin:
      return library_kernel<asinf>();
    case Function::acos:
      return library_kernel<acosf>();
    case Function::atan:
      return library_kernel<atanf>();
    case Function::sinh:
      return library_kernel<sinhf>();
    case Function::cosh:
      return library_kernel<coshf>();
    case Function::tanh:
      return kernel([](Vector x) { return tanh(x); });
    case Function::asinh:
      return library_kernel<asinhf>();
    case Function::acosh:
      return library_kernel<acoshf>();
    case Function::atanh:
      return library_kernel<atanhf>();
    case Function::erf:
      return kernel([](Vector x) { return erf(x); });
    case Function::sigmoid:
      return kernel([](Vector x) { return sigmoid(x); });
    case Function::softplus:
      return kernel([](Vector x) { return softplus(x); });
    case Function::silu:
      return kernel([](Vector x) { return x / one_plus_exp_of_negated(x); });
    case Function::gelu:
      return kernel([](Vector x) { return gelu(x); });
    case Function::gelu_tanh:
      return kernel([](Vector x) { return gelu_tanh(x); });
    case Function::hard_swish:
      return kernel([](Vector x) { return x * clamp(polynomial(x, 0.5F, 1.0F / 6), zero(), splat(1)); });
    case Function::is_nan:
      return kernel([](Vector x) { return truth(hn::IsNaN(x)); });
    default:
      return nullptr;
  }
}

BlockKernel kernel_for(Function function) {
  switch (function) {
    case Function::add:
      return kernel([](Vector a, Vector b) { return a + b; });
    case Function::subtract:
      return kernel([](Vector a, Vector b) { return a - b; });
    case Function::multiply:
      return kernel([](Vector a, Vector b) { return a * b; });
    case Function::divide:
      return kernel([](Vector a, Vector b) { return a / b; });
    case Function::modulo:
      return kernel([](Vector a, Vector b) { return modulo(a, b); });
    case Function::remainder:
      return kernel([](Vector a, Vector b) { return lane_by_lane<fmodf>(a, b); });
    case Function::power:
      return kernel([](Vector a, Vector b) { return power(a, b); });
    case Function::minimum:
      return kernel([](Vector a, Vector b) { return minimum(a, b); });
    case Function::maximum:
      return kernel([](Vector a, Vector b) { return maximum(a, b); });
    case Function::atan2:
      return kernel([](Vector a, Vector b) { return lane_by_lane<atan2f>(a, b); });
    case Function::prelu:
      return kernel([](Vector x, Vector slope) { return hn::IfThenElse(x < zero(), x * slope, x); });
    case Function::equal:
      return kernel([](Vector a, Vector b) { return truth(a == b); });
    case Function::less:
      return kernel([](Vector a, Vector b) { return truth(a < b); });
    case Function::less_equal:
      return kernel([](Vector a, Vector b) { return truth(a <= b); });
    case Function::select:
      return kernel([](Vector test, Vector a, Vector b) { return hn::IfThenElse(test == zero(), b, a); });
    case Function::clamp:
      return kernel([](Vector x, Vector low, Vector high) { return clamp(x, low, high); });
    case Function::multiply_add:
      return kernel([](Vector a, Vector b, Vector c) { return hn::MulAdd(a, b, c); });
    default:
      return unary_kernel(function);
  }
}

constexpr ElementwiseKernels kElementwiseKernels = {kernel_for};

}  // namespace
}  // namespace strop::cpu::HWY_NAMESPACE

namespace strop::cpu {

template <Isa>
const ElementwiseKernels& ElementwiseKernels::table() {
  return HWY_NAMESPACE::kElementwiseKernels;
}
template const ElementwiseKernels& ElementwiseKernels::table<HWY_NAMESPACE::kIsa>();

}  // namespace strop::cpu
