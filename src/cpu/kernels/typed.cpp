// Plain loops, which the compiler vectorises.

#include "cpu/kernels/typed.h"

#include <limits>

#include "base/half.h"
#include "cpu/kernels/simd.h"

namespace strop::cpu::HWY_NAMESPACE {
namespace {

/// A boolean as it lies in memory: 0 or 1.
using Flag = std::uint8_t;

template <class Formula, class Result, class... Operands>
HWY_FLATTEN void map_elements(const void* const* operands, void* results, std::int64_t count) {
  const auto loop = [count](Result* HWY_RESTRICT to, const Operands* HWY_RESTRICT... from) {
    for (std::int64_t i = 0; i < count; ++i) {
      // NOLINTNEXTLINE(bugprone-signed-char-misuse): int8 elements are numbers, and keep their sign
      to[i] = static_cast<Result>(Formula()(from[i]...));
    }
  };
  [&]<std::size_t... kIndex>(std::index_sequence<kIndex...>) {
    loop(static_cast<Result*>(results), static_cast<const Operands*>(operands[kIndex])...);
  }
  (std::index_sequence_for<Operands...>());
}

template <class Result, class... Operands, class Formula>
TypedKernel mapping(Formula /*formula*/) {
  return map_elements<Formula, Result, Operands...>;
}

template <class T>
TypedKernel selection() {
  return mapping<T, Flag, T, T>([](Flag test, T a, T b) { return test != 0 ? a : b; });
}

template <class T>
TypedKernel comparison(Function function) {
  switch (function) {
    case Function::equal:
      return mapping<Flag, T, T>([](T a, T b) { return a == b; });
    case Function::less:
      return mapping<Flag, T, T>([](T a, T b) { return a < b; });
    case Function::less_equal:
      return mapping<Flag, T, T>([](T a, T b) { return a <= b; });
    default:
      return nullptr;
  }
}

template <class T>
TypedKernel bit_function(Function function) {
  switch (function) {
    case Function::bit_and:
      return mapping<T, T, T>([](T a, T b) { return a & b; });
    case Function::bit_or:
      return mapping<T, T, T>([](T a, T b) { return a | b; });
    case Function::bit_xor:
      return mapping<T, T, T>([](T a, T b) { return a ^ b; });
    case Function::select:
      return selection<T>();
    default:
      return comparison<T>(function);
  }
}

template <class T>
TypedKernel integer_function(Function function) {
  using Wrapping = std::make_unsigned_t<T>;
  // The processor refuses to divide the lowest integer by -1.
  static constexpr auto kRemainder = [](T a, T b) -> T { return b == 0 || b == -1 ? 0 : a % b; };
  switch (function) {
    case Function::abs:
      return mapping<T, T>(
          [](T a) { return a < 0 ? 0 - static_cast<Wrapping>(a) : static_cast<Wrapping>(a); });
    case Function::negate:
      return mapping<T, T>([](Wrapping a) { return 0 - a; });
    case Function::add:
      return mapping<T, T, T>([](Wrapping a, Wrapping b) { return a + b; });
    case Function::subtract:
      return mapping<T, T, T>([](Wrapping a, Wrapping b) { return a - b; });
    case Function::multiply:
      return mapping<T, T, T>([](Wrapping a, Wrapping b) { return a * b; });
    case Function::divide:
      return mapping<T, T, T>(
          [](T a, T b) -> T { return b == 0 || b == -1 ? static_cast<Wrapping>(a) * b : a / b; });
    case Function::remainder:
      return mapping<T, T, T>(kRemainder);
    case Function::modulo:
      return mapping<T, T, T>([](T a, T b) {
        const T rest = kRemainder(a, b);
        return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
      });
    case Function::minimum:
      return mapping<T, T, T>([](T a, T b) { return a < b ? a : b; });
    case Function::maximum:
      return mapping<T, T, T>([](T a, T b) { return a > b ? a : b; });
    case Function::clamp:
      return mapping<T, T, T, T>([](T a, T low, T high) {
        const T raised = a > low ? a : low;
        return raised < high ? raised : high;
      });
    default:
      return bit_function<T>(function);
  }
}

TypedKernel applying(Function function, DType dtype) {
  switch (dtype) {
    case DType::f32:
      if (function == Function::is_nan) {
        return mapping<Flag, float>([](float a) { return __builtin_isnan(a); });
      }
      return function == Function::select ? selection<std::int32_t>() : comparison<float>(function);
    case DType::boolean:
      if (function == Function::bit_not) {
        return mapping<Flag, Flag>([](Flag a) { return a == 0; });
      }
      return bit_function<Flag>(function);
    case DType::u8:
      return bit_function<std::uint8_t>(function);
    case DType::i32:
      return integer_function<std::int32_t>(function);
    case DType::i64:
      return integer_function<std::int64_t>(function);
    default:
      return nullptr;
  }
}

/// Truncates and saturates; NaN gives 0.
template <class Integer>
HWY_INLINE Integer to_integer(float x) {
  constexpr Integer kMost = std::numeric_limits<Integer>::max();
  constexpr auto kLow = static_cast<float>(std::numeric_limits<Integer>::min());
  constexpr auto kHigh = static_cast<float>(kMost);  // which may round up, out of range
  const float raised = x < kLow ? kLow : x;
  return x >= kHigh ? kMost : static_cast<Integer>(raised < kHigh ? raised : 0);
}

/// `to_integer` for a vector of whole numbers, which the compiler would do in many more instructions.
template <class Byte>
HWY_INLINE void store_bytes(Vector x, Byte* to) {
  constexpr hn::Rebind<std::uint8_t, Floats> kBytes;
  constexpr float kLow = std::numeric_limits<Byte>::min();
  const Vector number = kLow == 0 ? hn::IfThenElseZero(x > zero(), x)
                                  : hn::IfThenZeroElse(hn::IsNaN(x), maximum(x, splat(kLow)));
  const Vector whole = minimum(number, splat(kLow + 255)) + splat(kRounder);
  hn::StoreU(hn::TruncateTo(kBytes, hn::BitCast(hn::RebindToUnsigned<Floats>(), whole)), kBytes,
             reinterpret_cast<std::uint8_t*>(to));
}

template <class Byte>
HWY_FLATTEN void convert_to_bytes(const void* const* operands, void* results, std::int64_t count) {
  const auto* from = static_cast<const float*>(operands[0]);
  auto* to = static_cast<Byte*>(results);
  std::int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    store_bytes(hn::Trunc(AllLanes::load(from + i)), to + i);
  }
  for (; i < count; ++i) {
    to[i] = to_integer<Byte>(from[i]);
  }
}

/// Between float32 and float16, by the processor's own instructions where it has them.
template <class To, class From, auto kConvert>
HWY_FLATTEN void convert_halves(const void* const* operands, void* results, std::int64_t count) {
  const auto* from = static_cast<const From*>(operands[0]);
  auto* to = static_cast<To*>(results);
  constexpr hn::Rebind<hwy::float16_t, Floats> kHalves;
  std::int64_t i = 0;
  for (; kIsa != Isa::sse4 && i + kLanes <= count; i += kLanes) {
    if constexpr (std::is_same_v<To, float>) {
      const auto halves = hn::LoadU(kHalves, reinterpret_cast<const hwy::float16_t*>(from + i));
      AllLanes::store(hn::PromoteTo(kFloats, halves), to + i);
    } else {
      hn::StoreU(hn::DemoteTo(kHalves, AllLanes::load(from + i)), kHalves,
                 reinterpret_cast<hwy::float16_t*>(to + i));
    }
  }
  for (; i < count; ++i) {
    to[i] = kConvert(from[i]);
  }
}

/// Calls `body` with a value of the type in which `dtype` is stored, if that is a common one.
template <class Body>
TypedKernel with_common_type(DType dtype, Body body) {
  switch (dtype) {
    case DType::f32:
      return body(float{});
    case DType::i8:
      return body(std::int8_t{});
    case DType::i32:
      return body(std::int32_t{});
    case DType::i64:
      return body(std::int64_t{});
    case DType::u8:
    case DType::boolean:
      return body(std::uint8_t{});
    default:
      return nullptr;
  }
}

TypedKernel casting(DType from, DType to) {
  if (from == DType::f16 && to == DType::f32) {
    return convert_halves<float, std::uint16_t, from_float16>;
  }
  if (from == DType::f32 && to == DType::f16) {
    return convert_halves<std::uint16_t, float, to_float16>;
  }
  return with_common_type(from, [to]<class From>(From) {
    if (to == DType::boolean) {
      return mapping<Flag, From>([](From a) { return a != 0; });
    }
    return with_common_type(to, []<class To>(To) -> TypedKernel {
      if constexpr (std::is_floating_point_v<From> && sizeof(To) == 1) {
        return convert_to_bytes<To>;
      } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
        return mapping<To, From>([](From a) { return to_integer<To>(a); });
      } else {
        return mapping<To, From>([](From a) { return a; });
      }
    });
  });
}

template <class T>
HWY_FLATTEN void quantize(const void* const* operands, void* results, std::int64_t count) {
  const auto* x = static_cast<const float*>(operands[0]);
  const auto* scales = static_cast<const float*>(operands[1]);
  const auto* zero_points = static_cast<const T*>(operands[2]);
  auto* to = static_cast<T*>(results);
  std::int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    const auto zero_point = hn::PromoteTo(kInts, hn::LoadU(hn::Rebind<T, Floats>(), zero_points + i));
    const Vector steps = hn::Round(AllLanes::load(x + i) / AllLanes::load(scales + i));
    store_bytes(steps + hn::ConvertTo(kFloats, zero_point), to + i);
  }
  for (; i < count; ++i) {
    to[i] = to_integer<T>(__builtin_rintf(x[i] / scales[i]) + zero_points[i]);
  }
}

TypedKernel quantizing(DType dtype) {
  if (dtype == DType::i8) {
    return quantize<std::int8_t>;
  }
  return dtype == DType::u8 ? quantize<std::uint8_t> : nullptr;
}

template <class T, class Wide = std::int32_t>
TypedKernel dequantizer() {
  return mapping<float, T, float, T>(
      [](Wide q, float scale, Wide zero_point) { return static_cast<float>(q - zero_point) * scale; });
}

TypedKernel dequantizing(DType dtype) {
  switch (dtype) {
    case DType::i8:
      return dequantizer<std::int8_t>();
    case DType::u8:
      return dequantizer<std::uint8_t>();
    case DType::i32:
      return dequantizer<std::int32_t, std::int64_t>();
    default:
      return nullptr;
  }
}

constexpr TypedKernels kTypedKernels = {applying, casting, quantizing, dequantizing};

}  // namespace
}  // namespace strop::cpu::HWY_NAMESPACE

namespace strop::cpu {

template <Isa>
const TypedKernels& TypedKernels::table() {
  return HWY_NAMESPACE::kTypedKernels;
}
template const TypedKernels& TypedKernels::table<HWY_NAMESPACE::kIsa>();

}  // namespace strop::cpu
