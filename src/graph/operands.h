#pragma once

// The checks from which the rules of type inference are made.

#include <string_view>
#include <vector>

#include "base/convert.h"
#include "base/error.h"
#include "graph/ops.h"

namespace strop {

using Types = std::vector<Type>;

/// The sizes from `begin` up to `end`, which counts from the back where it is not positive.
inline Dims part_of(const Dims& shape, std::ptrdiff_t begin, std::ptrdiff_t end = 0) {
  return {shape.begin() + begin, end > 0 ? shape.begin() + end : shape.end() + end};
}

inline Dims joined(Dims front, const Dims& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

inline const Dim& from_back(const Dims& shape, std::size_t place) {
  return shape[shape.size() - place];
}

/// One size for two that must be equal; a constant where either is one.
inline Dim unify(const Dim& a, const Dim& b, std::string_view what) {
  if (is_equal(a, b) == false) {
    fail("{} differ: {} and {}", what, to_string(a), to_string(b));
  }
  return b.is_constant() ? b : a;
}

inline void require_same_shape(const Dims& a, const Dims& b, std::string_view what) {
  const auto may_be_equal = [](const Dim& x, const Dim& y) { return is_equal(x, y) != false; };
  if (!std::ranges::equal(a, b, may_be_equal)) {
    fail("{} must be {}, not {}", what, to_string(b), to_string(a));
  }
}

inline void require_same_type(const Type& a, const Type& b, std::string_view what) {
  require(a.dtype == b.dtype, "the type of {} must be {}, not {}", what, name_of(b.dtype), name_of(a.dtype));
  require_same_shape(a.shape, b.shape, what);
}

inline void require_at_least(const Dim& value, const Dim& least, std::string_view what) {
  if (is_less(value, least) == true) {
    fail("{} must be at least {}, not {}", what, to_string(least), to_string(value));
  }
}

inline void require_at_most(const Dim& value, const Dim& most, std::string_view what) {
  if (is_less(most, value) == true) {
    fail("{} must be at most {}, not {}", what, to_string(most), to_string(value));
  }
}

/// `shape` must broadcast to `target` without making it grow.
inline void require_expandable(const Dims& shape, const Dims& target) {
  const auto fits = [](const Dim& size, const Dim& wanted) {
    return is_equal(size, wanted) != false || is_equal(size, 1) != false;
  };
  if (shape.size() > target.size() || !std::equal(shape.rbegin(), shape.rend(), target.rbegin(), fits)) {
    fail("cannot broadcast {} to {}", to_string(shape), to_string(target));
  }
}

/// Fails on a shape that no tensor can have.
inline void require_possible(const Dims& shape) {
  require(shape.size() <= kMostAxes, "a tensor has {} axes, but the most is {}", shape.size(), kMostAxes);
  Shape known;
  for (const Dim& size : shape) {
    if (size.is_constant()) {
      known.push_back(size.value());
    } else {
      require_at_least(size, 0, "a size");
    }
  }
  element_count(known);
}

/// The types of an operator's inputs. The methods that check return the input that they checked.
class Operands {
 public:
  explicit Operands(const std::vector<Type>& types) : types_(types) {}

  std::size_t size() const { return types_.size(); }
  const Type& operator[](std::size_t i) const { return types_[i]; }
  auto begin() const { return types_.begin(); }
  auto end() const { return types_.end(); }

  void expect(std::size_t count) const {
    require(size() == count, "it takes {} inputs, not {}", count, size());
  }

  /// There must be `count` inputs, all of one type.
  const Type& alike(std::size_t count) const {
    expect(count);
    require(count > 0, "it needs an input");
    for (std::size_t i = 1; i < count; ++i) {
      of_dtype(i, types_[0].dtype);
    }
    return types_[0];
  }

  const Type& of_dtype(std::size_t i, DType dtype) const {
    require(types_[i].dtype == dtype, "input {} must be {}", i, name_of(dtype));
    return types_[i];
  }

  const Type& floats(std::size_t i) const {
    require(is_float(types_[i].dtype), "input {} must hold floats", i);
    return types_[i];
  }

  const Type& integers(std::size_t i) const {
    require(is_integer(types_[i].dtype), "input {} must hold integers", i);
    return types_[i];
  }

  const Type& bytes(std::size_t i) const {
    require(is_byte(types_[i].dtype), "input {} must be int8 or uint8", i);
    return types_[i];
  }

  const Type& indices(std::size_t i) const {
    require(types_[i].dtype == DType::i32 || types_[i].dtype == DType::i64, "indices must be int32 or int64");
    return types_[i];
  }

  const Dims& of_rank(std::size_t i, std::size_t rank) const {
    require(types_[i].shape.size() == rank, "input {} must have rank {}", i, rank);
    return types_[i].shape;
  }

  const Dims& of_least_rank(std::size_t i, std::size_t rank) const {
    require(types_[i].shape.size() >= rank, "input {} must have a rank of at least {}", i, rank);
    return types_[i].shape;
  }

  void one_element(std::size_t i) const {
    require(is_equal(product(types_[i].shape), 1) != false, "input {} must have one element", i);
  }

  /// The size of the first input along an axis, which it must have.
  const Dim& along(int axis) const {
    const Dims& shape = types_[0].shape;
    require(axis >= 0 && axis < std::ssize(shape), "there is no axis {}", axis);
    return shape[axis];
  }

 private:
  const std::vector<Type>& types_;
};

// The rules in infer_layers.cpp.
Type infer_layer(const op::MatMul& op, const Operands& in);
Type infer_layer(const op::Conv& op, const Operands& in);
Type infer_layer(const op::ConvTranspose& op, const Operands& in);
Type infer_layer(const op::IntegerConv& op, const Operands& in);
Type infer_layer(const op::IntegerMatMul& op, const Operands& in);
Type infer_layer(const op::Pool& op, const Operands& in);
Type infer_layer(const op::Attention& op, const Operands& in);
Types infer_layer(const op::Recurrent& op, const Operands& in);
Type infer_layer(const op::Resize& op, const Operands& in);
Type infer_layer(const op::GridSample& op, const Operands& in);
Type infer_layer(const op::RoiAlign& op, const Operands& in);
Type infer_layer(const op::CropAndResize& op, const Operands& in);

}  // namespace strop
