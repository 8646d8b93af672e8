#pragma once

// Elementary functions on vectors. Each is right for every float, infinities and NaN included, to within a
// few units in the last place unless it says otherwise. Results that would be denormal are zero.

#include <limits>

#include "cpu/kernels/simd.h"

namespace strop::cpu::HWY_NAMESPACE {

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();
inline constexpr float kLargestFloat = std::numeric_limits<float>::max();
inline constexpr float kLog2OfE = 1.44269504F;

/// c0 + c1 x + c2 x^2 + ...
template <class... Rest>
HWY_INLINE Vector polynomial(Vector x, float c0, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return splat(c0);
  } else {
    return hn::MulAdd(polynomial(x, rest...), x, splat(c0));
  }
}

/// v * 2^n, for whole n in [-250, 250].
HWY_INLINE Vector scale_by_power_of_two(Vector v, Vector n) {
#if HWY_TARGET == HWY_AVX3
  return Vector{_mm512_scalef_ps(v.raw, n.raw)};
#else
  const auto power = [](auto exponent) {
    return hn::BitCast(kFloats, hn::ShiftLeft<23>(exponent + hn::Set(kInts, 127)));
  };
  const auto whole = hn::NearestInt(n);
  const auto half = hn::ShiftRight<1>(whole);
  return v * power(half) * power(whole - half);
#endif
}

/// x = n ln 2 + r, with whole n and |r| at most half of ln 2.
struct ExpParts {
  Vector n;
  Vector exp_r_minus_one;
};

HWY_INLINE ExpParts exp_parts(Vector x) {
  const Vector n = hn::Round(x * splat(kLog2OfE));
  // ln 2 in two parts, the first of which multiplies exactly.
  const Vector r = hn::MulAdd(n, splat(2.12194440e-4F), hn::MulAdd(n, splat(-0.693359375F), x));
  const Vector tail = polynomial(r, 0.499999982F, 0.166665435F, 0.0416672005F, 0.0083665429F, 0.00138825284F);
  return {n, hn::MulAdd(tail, r * r, r)};
}

HWY_INLINE Vector exp(Vector x) {
  const ExpParts parts = exp_parts(clamp(x, splat(-104), splat(89)));
  return scale_by_power_of_two(parts.exp_r_minus_one + splat(1), parts.n);
}

HWY_INLINE Vector exp2(Vector x) {
  const auto of_fraction = [](Vector r) {
    return polynomial(r, 1.0F, 0.693151312F, 0.240164444F, 0.0557999371F, 0.00901699679F, 0.0018671459F);
  };
#if HWY_TARGET == HWY_AVX3
  // Scaling rounds the exponent down by itself.
  const Vector fraction{_mm512_reduce_ps(x.raw, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC)};
  return scale_by_power_of_two(of_fraction(fraction), x);
#else
  const Vector bounded = clamp(x, splat(-152), splat(129));
  const Vector n = hn::Floor(bounded);
  return scale_by_power_of_two(of_fraction(bounded - n), n);
#endif
}

/// Half the work of `exp`, with a relative error that grows by 1e-7 for each unit of |x|. That is harmless
/// where the result is added to a larger term whenever it is small.
HWY_INLINE Vector quick_exp(Vector x) {
  return exp2(x * splat(kLog2OfE));
}

HWY_INLINE Vector one_plus_exp_of_negated(Vector x) {
  return splat(1) + exp2(x * splat(-kLog2OfE));
}

/// Its relative error for negative x is that of `quick_exp`.
HWY_INLINE Vector sigmoid(Vector x) {
  return splat(1) / one_plus_exp_of_negated(x);
}

HWY_INLINE Vector tanh(Vector x) {
  // (e^2x - 1) / (e^2x + 1), with the numerator found without cancellation.
  const Vector bounded = clamp(x, splat(-10), splat(10));
  const ExpParts parts = exp_parts(bounded + bounded);
  const Vector power = scale_by_power_of_two(splat(1), parts.n);
  const Vector numerator = hn::MulAdd(power, parts.exp_r_minus_one, power - splat(1));
  return numerator / (numerator + splat(2));
}

/// ln(1 + f), for 1 + f between the square roots of a half and of two.
HWY_INLINE Vector log_near_one(Vector f) {
  const Vector s = f / (f + splat(2));
  return s * polynomial(s * s, 2.0F, 2.0F / 3, 2.0F / 5, 2.0F / 7, 2.0F / 9);
}

HWY_INLINE Vector log(Vector x) {
  const auto bits = hn::BitCast(kInts, x);
  const auto exponent = hn::ShiftRight<23>(bits - hn::BitCast(kInts, splat(0.70710678F)));
  const Vector mantissa = hn::BitCast(kFloats, bits - hn::ShiftLeft<23>(exponent));
  const Vector result =
      hn::MulAdd(hn::ConvertTo(kFloats, exponent), splat(0.69314718F), log_near_one(mantissa - splat(1)));
  const Vector edge = hn::IfThenElse(x == zero(), splat(-kInfinity), hn::Sqrt(x));  // else infinity or NaN
  return hn::IfThenElse(hn::And(x > zero(), x < splat(kInfinity)), result, edge);
}

/// ln(1 + x), for x of at least zero.
HWY_INLINE Vector log1p(Vector x) {
  return hn::IfThenElse(x < splat(0.41F), log_near_one(x), log(x + splat(1)));
}

HWY_INLINE Vector softplus(Vector x) {
  return maximum(x, zero()) + log1p(exp(hn::Neg(hn::Abs(x))));
}

/// The chance that a standard normal number exceeds `a`, which is at least zero, to within 1e-7.
HWY_INLINE Vector normal_tail(Vector a) {
  return exp2(polynomial(a, -1.0F, -1.15110521F, -0.459208197F, -0.0524961788F, 0.00706342091F,
                         -0.000136937016F, -0.000186179956F, 3.93776281e-05F, -2.83490733e-06F));
}

HWY_INLINE Vector erf(Vector x) {
  const Vector near_zero = x * polynomial(x * x, 1.12837917F, -0.376126389F, 0.112837917F, -0.0268661706F,
                                          0.00522397762F, -0.000854832702F);
  const Vector a = hn::Abs(x);
  const Vector far = hn::NegMulAdd(splat(2), normal_tail(a * splat(1.41421356F)), splat(1));
  return hn::IfThenElse(a < splat(0.5F), near_zero, hn::CopySign(far, x));
}

/// To within 1e-7 of |x|.
HWY_INLINE Vector gelu(Vector x) {
  const Vector lower_tail = normal_tail(hn::Abs(x));
  return x * hn::IfThenElse(x < zero(), lower_tail, splat(1) - lower_tail);
}

HWY_INLINE Vector gelu_tanh(Vector x) {
  // (1 + tanh(u)) / 2 is sigmoid(2 u).
  return x / one_plus_exp_of_negated(x * polynomial(x * x, 1.59576912F, 0.0713548163F));
}

/// Beyond this magnitude, `shifted_sine` loses accuracy.
inline constexpr float kLargestAngle = 8192;

/// sin(x + kQuarterTurns pi / 2), to within 2e-7.
template <int kQuarterTurns>
HWY_INLINE Vector shifted_sine(Vector x) {
  const Vector n = hn::Round(x * splat(0.636619772F));
  // Pi / 2 in three parts, the first two of which multiply exactly.
  Vector r = hn::NegMulAdd(n, splat(1.5703125F), x);
  r = hn::NegMulAdd(n, splat(7.549790126404332e-8F), hn::NegMulAdd(n, splat(4.837512969970703e-4F), r));
  const Vector square = r * r;
  const Vector sine = r * polynomial(square, 1.0F, -1.0F / 6, 1.0F / 120, -1.0F / 5040, 1.0F / 362880);
  const Vector cosine = polynomial(square, 1.0F, -0.5F, 1.0F / 24, -1.0F / 720, 1.0F / 40320);
  const auto quadrant = hn::NearestInt(n) + hn::Set(kInts, kQuarterTurns);
  const auto is_odd = hn::RebindMask(kFloats, hn::TestBit(quadrant, hn::Set(kInts, 1)));
  const Vector sign = hn::BitCast(kFloats, hn::ShiftLeft<31>(hn::ShiftRight<1>(quadrant)));
  return hn::Xor(hn::IfThenElse(is_odd, cosine, sine), sign);
}

}  // namespace strop::cpu::HWY_NAMESPACE
