#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "base/shape.h"

namespace strop {

/// Visits every index of a shape in row-major order: `for (Odometer at(shape); !at.done(); at.next())`.
class Odometer {
 public:
  explicit Odometer(Shape shape)
      : shape_(std::move(shape)), index_(shape_.size(), 0), done_(std::ranges::count(shape_, 0) > 0) {}

  bool done() const { return done_; }
  const Shape& index() const { return index_; }
  std::int64_t operator[](std::size_t axis) const { return index_[axis]; }

  /// The index times the first strides.
  std::int64_t offset(const Strides& strides) const {
    std::int64_t sum = 0;
    for (std::size_t axis = 0; axis < index_.size(); ++axis) {
      sum += index_[axis] * strides[axis];
    }
    return sum;
  }

  void next() {
    for (std::size_t axis = index_.size(); axis-- > 0;) {
      if (++index_[axis] < shape_[axis]) {
        return;
      }
      index_[axis] = 0;
    }
    done_ = true;
  }

 private:
  Shape shape_;
  Shape index_;
  bool done_;
};

}  // namespace strop
