#include "base/convert.h"

#include <bit>
#include <cmath>
#include <limits>

#include "base/error.h"
#include "base/half.h"

namespace strop {
namespace {

// How the types that C++ lacks, or is strict about, lie in memory.
enum class Float16 : std::uint16_t {};
enum class BFloat16 : std::uint16_t {};
enum class Boolean : std::uint8_t {};

/// Calls `body` with a value of the C++ type in which `dtype` is stored.
template <class Body>
void with_stored_type(DType dtype, Body body) {
  switch (dtype) {
    case DType::f32:
      return body(float{});
    case DType::f64:
      return body(double{});
    case DType::f16:
      return body(Float16{});
    case DType::bf16:
      return body(BFloat16{});
    case DType::i8:
      return body(std::int8_t{});
    case DType::i16:
      return body(std::int16_t{});
    case DType::i32:
      return body(std::int32_t{});
    case DType::i64:
      return body(std::int64_t{});
    case DType::u8:
      return body(std::uint8_t{});
    case DType::u16:
      return body(std::uint16_t{});
    case DType::u32:
      return body(std::uint32_t{});
    case DType::u64:
      return body(std::uint64_t{});
    case DType::boolean:
      return body(Boolean{});
  }
}

template <class T>
T load(T value) {
  return value;
}
float load(Float16 value) {
  return from_float16(static_cast<std::uint16_t>(value));
}
float load(BFloat16 value) {
  return from_bfloat16(static_cast<std::uint16_t>(value));
}
std::uint8_t load(Boolean value) {
  return value == Boolean{} ? 0 : 1;
}

/// Of the two floats around an inexact value, the one whose last bit is set. Rounding that to a narrower
/// type gives what rounding the value itself would.
template <class T>
float round_to_odd(T value) {
  const auto nearest = static_cast<float>(value);
  if constexpr (sizeof(T) >= 4 && !std::is_same_v<T, float>) {
    const auto wide = static_cast<double>(value);
    if (nearest != wide && std::isfinite(nearest)) {
      const std::uint32_t excess = std::abs(nearest) > std::abs(wide) ? 1 : 0;
      return std::bit_cast<float>((std::bit_cast<std::uint32_t>(nearest) - excess) | 1U);
    }
  }
  return nearest;
}

template <class Integer, class Float>
Integer truncate_saturating(Float value) {
  using Limits = std::numeric_limits<Integer>;
  if (value >= static_cast<Float>(Limits::max())) {
    return Limits::max();
  }
  if (value <= static_cast<Float>(Limits::min())) {
    return Limits::min();
  }
  return std::isnan(value) ? 0 : static_cast<Integer>(value);
}

template <class To, class From>
To store(From value) {
  if constexpr (std::is_same_v<To, Float16>) {
    return Float16{to_float16(round_to_odd(value))};
  } else if constexpr (std::is_same_v<To, BFloat16>) {
    return BFloat16{to_bfloat16(round_to_odd(value))};
  } else if constexpr (std::is_same_v<To, Boolean>) {
    return Boolean{value != 0};
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    return truncate_saturating<To>(value);
  } else {
    return static_cast<To>(value);
  }
}

template <class From, class To>
void convert_elements(const Tensor& source, const Tensor& target) {
  const auto* from = reinterpret_cast<const From*>(source.data());
  auto* to = reinterpret_cast<To*>(target.data());
  const std::int64_t count = source.size();
  for (std::int64_t i = 0; i < count; ++i) {
    to[i] = store<To>(load(from[i]));
  }
}

}  // namespace

bool is_float(DType dtype) {
  return dtype <= DType::bf16;
}

bool is_integer(DType dtype) {
  return dtype >= DType::i8 && dtype <= DType::u64;
}

bool is_unsigned(DType dtype) {
  return dtype >= DType::u8 && dtype <= DType::u64;
}

Tensor convert(const Tensor& tensor, DType dtype) {
  if (tensor.dtype() == dtype) {
    return tensor;
  }
  Tensor result(dtype, tensor.shape());
  with_stored_type(tensor.dtype(), [&]<class From>(From) {
    with_stored_type(dtype, [&]<class To>(To) { convert_elements<From, To>(tensor, result); });
  });
  return result;
}

Tensor tensor_from_bytes(DType dtype, Shape shape, std::span<const std::byte> bytes,
                         std::shared_ptr<const void> owner) {
  Tensor view(dtype, std::move(shape), const_cast<std::byte*>(bytes.data()), std::move(owner));
  if (view.byte_size() != bytes.size()) {
    fail("a {} tensor of shape {} takes {} bytes, but there are {}", name_of(dtype), to_string(view.shape()),
         view.byte_size(), bytes.size());
  }
  if (dtype == DType::boolean) {
    // A file may spell true as any byte but zero.
    return convert(Tensor(DType::u8, view.shape(), view.data()), dtype);
  }
  const bool aligned = reinterpret_cast<std::uintptr_t>(bytes.data()) % size_of(dtype) == 0;
  return aligned ? view : view.clone();
}

}  // namespace strop
