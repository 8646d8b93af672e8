#include "plan/layout.h"

namespace strop {

std::optional<Layout> Layout::reshaped(const Shape& new_shape) const {
  Layout result = {buffer, offset, new_shape, dense_strides(new_shape)};
  if (element_count(shape) == 0) {
    return result;
  }
  // From the inside out, each new axis takes its elements from a run of evenly spaced ones. A run grows by
  // the next old axis only where that continues it.
  std::int64_t run_length = 1;
  std::int64_t run_stride = 1;
  int old_axis = rank();
  for (int axis = result.rank() - 1; axis >= 0; --axis) {
    while (run_length % new_shape[axis] != 0) {
      --old_axis;
      if (run_length == 1 && shape[old_axis] != 1) {
        run_stride = strides[old_axis];
      } else if (shape[old_axis] != 1 && strides[old_axis] != run_length * run_stride) {
        return std::nullopt;
      }
      run_length *= shape[old_axis];
    }
    result.strides[axis] = run_stride;
    run_length /= new_shape[axis];
    run_stride *= new_shape[axis];
  }
  return result;
}

Layout Layout::transposed(const Axes& permutation) const {
  Layout result = *this;
  for (int axis = 0; axis < rank(); ++axis) {
    result.shape[axis] = shape[permutation[axis]];
    result.strides[axis] = strides[permutation[axis]];
  }
  return result;
}

std::optional<std::int64_t> Layout::pitch() const {
  const std::int64_t columns = shape.empty() ? 1 : shape.back();
  const std::int64_t count = element_count(shape);
  if (count == 0) {
    return columns;
  }
  const std::optional<Layout> matrix = reshaped({count / columns, columns});
  if (!matrix || !permits(Access::rows, *matrix)) {
    return std::nullopt;
  }
  const std::int64_t distance = count == columns ? columns : matrix->strides[0];
  return distance >= columns ? std::optional(distance) : std::nullopt;
}

bool Layout::coincides_with(const Layout& other) const {
  if (buffer != other.buffer || offset != other.offset || shape != other.shape) {
    return false;
  }
  for (int axis = 0; axis < rank(); ++axis) {
    if (shape[axis] > 1 && strides[axis] != other.strides[axis]) {
      return false;
    }
  }
  return true;
}

bool permits(Access access, const Layout& layout) {
  if (layout.shape.empty()) {
    return true;
  }
  switch (access) {
    case Access::dense:
      return layout.pitch() == layout.shape.back();
    case Access::pitched:
      return layout.pitch().has_value();
    case Access::rows:
      return layout.shape.back() <= 1 || layout.strides.back() == 1;
    case Access::any:
      break;
  }
  return true;
}

}  // namespace strop
