#pragma once

// The functions of graph/program.h, under the same names. A comparison gives 0 or 1 in its operands' type.

#include "core.cuh"

namespace function {

// Of floats ----------------------------------------------------------------------------------------------

// clang-format off
inline float abs(float x) { return fabsf(x); }
inline float floor(float x) { return floorf(x); }
inline float ceil(float x) { return ceilf(x); }
inline float round(float x) { return rintf(x); }
inline float sqrt(float x) { return sqrtf(x); }
inline float rsqrt(float x) { return rsqrtf(x); }
inline float exp(float x) { return expf(x); }
inline float log(float x) { return logf(x); }
inline float sin(float x) { return sinf(x); }
inline float cos(float x) { return cosf(x); }
inline float tan(float x) { return tanf(x); }
inline float asin(float x) { return asinf(x); }
inline float acos(float x) { return acosf(x); }
inline float atan(float x) { return atanf(x); }
inline float sinh(float x) { return sinhf(x); }
inline float cosh(float x) { return coshf(x); }
inline float tanh(float x) { return tanhf(x); }
inline float asinh(float x) { return asinhf(x); }
inline float acosh(float x) { return acoshf(x); }
inline float atanh(float x) { return atanhf(x); }
inline float erf(float x) { return erff(x); }
inline float divide(float a, float b) { return a / b; }
inline float remainder(float a, float b) { return fmodf(a, b); }
inline float power(float a, float b) { return powf(a, b); }
inline float atan2(float a, float b) { return atan2f(a, b); }
// clang-format on

inline float sigmoid(float x) {
  return __fdividef(1, 1 + expf(-x));
}

inline float softplus(float x) {
  return fmaxf(x, 0) + log1pf(expf(-fabsf(x)));
}

inline float silu(float x) {
  return x * sigmoid(x);
}

inline float gelu(float x) {
  constexpr float kRootOfHalf = 0.70710678F;
  return 0.5F * x * (1 + erff(x * kRootOfHalf));
}

inline float gelu_tanh(float x) {
  constexpr float kRootOfEightOverPi = 1.5957691F;
  return x * sigmoid(kRootOfEightOverPi * (x + 0.044715F * x * x * x));
}

inline float hard_swish(float x) {
  return x * __saturatef(x * (1.0F / 6) + 0.5F);
}

// Of any type --------------------------------------------------------------------------------------------

/// Integers wrap, which only unsigned ones may do in C++.
template <class T>
auto wrapping(T x) {
  if constexpr (kSame<T, float>) {
    return x;
  } else {
    return static_cast<unsigned long long>(x);
  }
}

// clang-format off
template <class T> T negate(T x) { return -wrapping(x); }
template <class T> T sign(T x) { return x > T(0) ? T(1) : x < T(0) ? T(-1) : x; }
template <class T> T is_nan(T x) { return x != x; }
template <class T> T add(T a, T b) { return wrapping(a) + wrapping(b); }
template <class T> T subtract(T a, T b) { return wrapping(a) - wrapping(b); }
template <class T> T multiply(T a, T b) { return wrapping(a) * wrapping(b); }
template <class T> T minimum(T a, T b) { return a < b || a != a ? a : b; }
template <class T> T maximum(T a, T b) { return a > b || a != a ? a : b; }
template <class T> T prelu(T x, T slope) { return x < T(0) ? multiply(x, slope) : x; }
template <class T> T equal(T a, T b) { return a == b; }
template <class T> T less(T a, T b) { return a < b; }
template <class T> T less_equal(T a, T b) { return a <= b; }
template <class T> T clamp(T x, T low, T high) { return minimum(maximum(x, low), high); }
template <class T> T multiply_add(T a, T b, T c) { return add(multiply(a, b), c); }
template <class Condition, class T> T select(Condition condition, T a, T b) { return condition ? a : b; }

// Of integers and booleans -------------------------------------------------------------------------------

template <class T> T abs(T x) { return x < T(0) ? negate(x) : x; }
template <class T> T floor(T x) { return x; }
template <class T> T ceil(T x) { return x; }
template <class T> T round(T x) { return x; }
template <class T> T bit_not(T x) { return kSame<T, bool> ? !x : ~x; }
template <class T> T bit_and(T a, T b) { return a & b; }
template <class T> T bit_or(T a, T b) { return a | b; }
template <class T> T bit_xor(T a, T b) { return a ^ b; }
template <class T> T shift_left(T a, T b) { return wrapping(b) >= 64 ? 0 : wrapping(a) << b; }
// clang-format on

#if __CUDA_ARCH__ >= 800
template <>
inline float minimum(float a, float b) {
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

template <>
inline float maximum(float a, float b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
#endif

template <class T>
T shift_right(T a, T b) {
  if (wrapping(b) >= 8 * sizeof(T)) {
    return a < T(0) ? -1 : 0;
  }
  return a >> b;
}

/// Dividing the lowest integer by minus one overflows, so that divisor is set apart along with zero.
template <class T>
bool divides_plainly(T divisor) {
  return divisor != 0 && !(kIsSigned<T> && divisor == T(-1));
}

template <class T>
T divide(T a, T b) {
  return divides_plainly(b) ? a / b : multiply(a, b);
}

template <class T>
T remainder(T a, T b) {
  return divides_plainly(b) ? a % b : 0;
}

template <class T>
T modulo(T a, T b) {
  const T rest = remainder(a, b);
  return rest != 0 && (rest > 0) != (b > 0) ? rest + b : rest;
}

template <class T>
T power(T base, T exponent) {
  if (exponent < T(0) && abs(base) != 1) {
    return 0;
  }
  T result = 1;
  for (auto bits = wrapping(exponent); bits != 0; bits >>= 1) {
    result = (bits & 1) != 0 ? multiply(result, base) : result;
    base = multiply(base, base);
  }
  return result;
}

}  // namespace function
