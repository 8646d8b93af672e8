#pragma once

// What every kernel builds on. Kernels are compiled as they are needed, with all sizes and strides as
// constants, and with every function a device function. The text before the #include gives kArgumentCount.

/// The addresses of a launch's tensors.
struct Arguments {
  void* at[kArgumentCount];
};

struct Half {
  unsigned short bits;
};

struct Bfloat {
  unsigned short bits;
};

template <class A, class B>
constexpr bool kSame = false;
template <class A>
constexpr bool kSame<A, A> = true;

template <class T>
constexpr bool kIsSigned = T(-1) < T(0);

constexpr int kWarp = 32;
constexpr unsigned kAllLanes = 0xFFFFFFFF;
constexpr float kInfinity = __builtin_bit_cast(float, 0x7F800000);

constexpr int smaller(int a, int b) {
  return a < b ? a : b;
}

constexpr int larger(int a, int b) {
  return a < b ? b : a;
}

constexpr int ceil_div(int dividend, int divisor) {
  return (dividend - 1) / divisor + 1;
}

template <class T, int kSize>
struct Vector {
  T at[kSize];

  T& operator[](int index) { return at[index]; }
  const T& operator[](int index) const { return at[index]; }

  static Vector filled(T value) {
    Vector result;
#pragma unroll
    for (int index = 0; index < kSize; ++index) {
      result[index] = value;
    }
    return result;
  }
};

/// By value, or the compiler would read memory through it a byte at a time.
template <class To, class From>
To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof(To));
  return to;
}

/// The type in which one instruction moves so many bytes.
template <int kBytes>
auto bits_of_size() {
  if constexpr (kBytes == 16) {
    return uint4();
  } else if constexpr (kBytes == 8) {
    return uint2();
  } else if constexpr (kBytes == 4) {
    return 0U;
  } else if constexpr (kBytes == 2) {
    return static_cast<unsigned short>(0);
  } else {
    return static_cast<unsigned char>(0);
  }
}

template <int kBytes>
using Bits = decltype(bits_of_size<kBytes>());

/// A stored element as arithmetic takes it.
template <class T>
T widen(T value) {
  return value;
}

inline float widen(Half value) {
  float result;
  asm("cvt.f32.f16 %0, %1;" : "=f"(result) : "h"(value.bits));
  return result;
}

inline float widen(Bfloat value) {
  return __uint_as_float(static_cast<unsigned>(value.bits) << 16);
}

/// Floats round to nearest even; floats become integers by truncation, saturating, NaN as 0; integers wrap.
template <class To, class From>
To convert(From value) {
  if constexpr (kSame<To, Half>) {
    Half result;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(result.bits) : "f"(static_cast<float>(value)));
    return result;
  } else if constexpr (kSame<To, Bfloat>) {
    Bfloat result;
#if __CUDA_ARCH__ >= 800
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(result.bits) : "f"(static_cast<float>(value)));
#else
    const unsigned bits = __float_as_uint(static_cast<float>(value));
    result.bits = value != value ? 0x7FFF : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
#endif
    return result;
  } else if constexpr (!kSame<From, float> || kSame<To, float> || kSame<To, bool>) {
    return static_cast<To>(value);
  } else if constexpr (sizeof(To) < 4) {
    constexpr int kCount = 1 << 8 * sizeof(To);
    constexpr int kLowest = kIsSigned<To> ? -kCount / 2 : 0;
    return smaller(larger(__float2int_rz(value), kLowest), kLowest + kCount - 1);
  } else {
    return value != value ? 0 : static_cast<To>(value);  // which saturates on a GPU
  }
}

/// Waits for the kernels that this one depends on, and lets those that depend on it start. Every thread
/// calls it. What comes before may read constants, and so overlaps the earlier kernels, but no other memory.
inline void await_inputs() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

/// Has the value computed by now. The compiler would rather wait until it is used, which after `await_inputs`
/// is no longer in another kernel's time.
inline void settle(int& value) {
  asm volatile("" : "+r"(value));
}

extern __shared__ __align__(1024) unsigned char shared_memory[];
