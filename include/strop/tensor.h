#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "strop/export.h"

namespace strop {

/// The type of a tensor's elements. Engine files store these numbers, so new types go at the end.
enum class DType : std::uint8_t { f32, f64, f16, bf16, i8, i16, i32, i64, u8, u16, u32, u64, boolean };

/// The size of one element in bytes.
STROP_API std::size_t size_of(DType dtype);

/// NumPy's name for the type, such as "float32".
STROP_API std::string_view name_of(DType dtype);

/// The DType of a C++ arithmetic type.
template <class T>
requires std::is_arithmetic_v<T>
constexpr DType dtype_of() {
  constexpr bool is_signed = std::is_signed_v<T>;
  if constexpr (std::is_same_v<T, bool>) {
    return DType::boolean;
  } else if constexpr (std::is_floating_point_v<T>) {
    return sizeof(T) == 4 ? DType::f32 : DType::f64;
  } else if constexpr (sizeof(T) == 1) {
    return is_signed ? DType::i8 : DType::u8;
  } else if constexpr (sizeof(T) == 2) {
    return is_signed ? DType::i16 : DType::u16;
  } else if constexpr (sizeof(T) == 4) {
    return is_signed ? DType::i32 : DType::u32;
  } else {
    return is_signed ? DType::i64 : DType::u64;
  }
}

using Shape = std::vector<std::int64_t>;

/// A dense, row-major array. Copies share their elements, as copies of a shared_ptr do.
class STROP_API Tensor {
 public:
  /// A float32 vector with no elements.
  Tensor() = default;

  /// Allocates elements, aligned to 64 bytes, and leaves them unset.
  Tensor(DType dtype, Shape shape);

  /// Refers to memory that is aligned for `dtype`. `owner` keeps it alive; without one, the caller does.
  Tensor(DType dtype, Shape shape, void* data, std::shared_ptr<const void> owner = nullptr);

  static Tensor zeros(DType dtype, Shape shape);

  /// Copies `values`, which must fill `shape` exactly.
  template <class T>
  static Tensor of(Shape shape, const std::vector<T>& values) {
    Tensor tensor(dtype_of<T>(), std::move(shape));
    tensor.require_size(values.size());
    std::ranges::copy(values, tensor.values<T>().begin());
    return tensor;
  }

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  int rank() const { return static_cast<int>(shape_.size()); }
  std::int64_t size() const { return size_; }
  std::size_t byte_size() const { return static_cast<std::size_t>(size_) * size_of(dtype_); }
  std::byte* data() const { return data_; }

  /// The elements. Throws unless T is their type.
  template <class T>
  std::span<T> values() const {
    require_dtype(dtype_of<std::remove_const_t<T>>());
    return {reinterpret_cast<T*>(data_), static_cast<std::size_t>(size_)};
  }

  /// The same elements, shared, under another shape of the same size.
  Tensor reshaped(Shape shape) const;

  /// A copy that shares nothing.
  Tensor clone() const;

 private:
  void require_dtype(DType dtype) const;
  void require_size(std::size_t size) const;

  DType dtype_ = DType::f32;
  Shape shape_ = {0};
  std::int64_t size_ = 0;
  std::byte* data_ = nullptr;
  std::shared_ptr<const void> owner_;
};

}  // namespace strop
