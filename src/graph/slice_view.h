#pragma once

#include <cstddef>
#include <cstdint>

#include "graph/ops.h"

namespace strop {

/// Where the elements of a Slice lie among those of its input.
struct SliceView {
  std::int64_t offset = 0;
  Strides strides;
};

/// For a Slice of fixed sizes, whose input has these strides. The start of an empty axis and the step past a
/// single element reach nothing, so they may be any number, and are left out of the arithmetic.
inline SliceView view_of_slice(const op::Slice& slice, const Strides& strides) {
  SliceView view = {.strides = strides};
  for (std::size_t axis = 0; axis < strides.size(); ++axis) {
    const std::int64_t size = slice.sizes[axis].value();
    view.offset += size > 0 ? slice.starts[axis].value() * strides[axis] : 0;
    view.strides[axis] *= size > 1 ? slice.steps[axis] : 1;
  }
  return view;
}

}  // namespace strop
