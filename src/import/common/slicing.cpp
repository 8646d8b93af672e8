// Slices as Python and TensorFlow define them, and what is made of slices.

#include <algorithm>
#include <bit>
#include <limits>
#include <utility>

#include "base/error.h"
#include "base/limits.h"
#include "import/common/movement.h"

namespace strop::compose {
namespace {

/// Exporters write this, or more, for "to the end".
constexpr std::int64_t kOpenEnd = std::numeric_limits<std::int32_t>::max();

/// Longer than any axis, yet safe to add to.
constexpr std::int64_t kLongestStep = std::int64_t{1} << 48;

/// A bound that may count from the end, as a position in [first, first + size].
Dim clamp_bound(const Dim& bound, const Dim& size, std::int64_t first) {
  if (bound.is_constant()) {
    const std::int64_t beyond = size.is_constant() ? size.value() + 1 : kOpenEnd;
    if (bound.value() >= beyond) {
      return size + first;
    }
    if (bound.value() <= -beyond) {
      return first;
    }
  }
  return if_negative(bound, max(bound + size, Dim(first)), min(bound, size + first));
}

void narrow(op::Slice& slice, int axis, const Range& range) {
  require(range.step != 0, "a slice's step must not be zero");
  const Dim size = slice.sizes[axis];
  const std::int64_t step = std::clamp(range.step, -kLongestStep, kLongestStep);
  if (step > 0) {
    const Dim start = range.start ? clamp_bound(*range.start, size, 0) : Dim(0);
    const Dim stop = range.stop ? clamp_bound(*range.stop, size, 0) : size;
    slice.starts[axis] = start;
    slice.sizes[axis] = ceil_div(max(stop - start, Dim(0)), Dim(step));
  } else {
    const Dim start = range.start ? clamp_bound(*range.start, size, -1) : size - 1;
    const Dim stop = range.stop ? clamp_bound(*range.stop, size, -1) : Dim(-1);
    slice.starts[axis] = max(start, Dim(0));
    slice.sizes[axis] = ceil_div(max(start - stop, Dim(0)), Dim(-step));
  }
  slice.steps[axis] = step;
}

op::Slice whole_slice(const Value* x) {
  return {.starts = Dims(x->rank()), .sizes = x->shape, .steps = std::vector<std::int64_t>(x->rank(), 1)};
}

Value* emit_slice(Builder& b, Value* x, op::Slice slice) {
  const bool in_order = std::ranges::all_of(slice.steps, [](std::int64_t step) { return step == 1; });
  return in_order && slice.sizes == x->shape ? x : b.emit(std::move(slice), {x});
}

/// The position of an index that may count from the end.
Dim position_of(const Dim& index, const Dim& size) {
  if (index.is_constant() && size.is_constant()) {
    require(index.value() >= -size.value() && index.value() < size.value(),
            "index {} lies outside an axis of size {}", index.value(), size.value());
  }
  return if_negative(index, index + size, index);
}

bool has_bit(std::int64_t mask, std::size_t entry) {
  return ((mask >> entry) & 1) != 0;
}

/// The number of entries that each stand for one axis of the input.
int count_axis_entries(const StridedSlice& spec) {
  int count = 0;
  for (std::size_t entry = 0; entry < spec.begin.size(); ++entry) {
    count += has_bit(spec.ellipsis_mask | spec.new_axis_mask, entry) ? 0 : 1;
  }
  return count;
}

}  // namespace

Value* slice(Builder& b, Value* x, const std::vector<Range>& ranges) {
  op::Slice result = whole_slice(x);
  std::vector<bool> is_sliced(x->rank());
  for (const Range& range : ranges) {
    const int axis = normalize_axis(range.axis, x->rank());
    require(!is_sliced[axis], "axis {} is sliced twice", axis);
    is_sliced[axis] = true;
    narrow(result, axis, range);
  }
  return emit_slice(b, x, std::move(result));
}

Value* strided_slice(Builder& b, Value* x, const StridedSlice& spec) {
  const std::size_t entries = spec.begin.size();
  require(spec.end.size() == entries && spec.strides.size() == entries,
          "begin, end and strides must have one length");
  require(std::popcount(static_cast<std::uint64_t>(spec.ellipsis_mask)) <= 1,
          "a slice may have one ellipsis");
  require(entries < 64 && count_axis_entries(spec) <= x->rank(), "{} ranges were given for shape {}", entries,
          to_string(x->shape));
  const int ellipsis_rank = x->rank() - count_axis_entries(spec);

  op::Slice result = whole_slice(x);
  Dims shape;
  int axis = 0;
  for (std::size_t entry = 0; entry < entries; ++entry) {
    if (has_bit(spec.ellipsis_mask, entry)) {
      shape.insert(shape.end(), x->shape.begin() + axis, x->shape.begin() + axis + ellipsis_rank);
      axis += ellipsis_rank;
    } else if (has_bit(spec.new_axis_mask, entry)) {
      shape.emplace_back(1);
    } else if (has_bit(spec.shrink_axis_mask, entry)) {
      result.starts[axis] = position_of(spec.begin[entry], x->shape[axis]);
      result.sizes[axis++] = 1;
    } else {
      narrow(result, axis,
             {.start = has_bit(spec.begin_mask, entry) ? std::nullopt : std::optional(spec.begin[entry]),
              .stop = has_bit(spec.end_mask, entry) ? std::nullopt : std::optional(spec.end[entry]),
              .step = spec.strides[entry]});
      shape.push_back(result.sizes[axis++]);
    }
  }
  shape.insert(shape.end(), x->shape.begin() + axis, x->shape.end());
  return b.reshape(emit_slice(b, x, std::move(result)), std::move(shape));
}

Value* take(Builder& b, Value* x, std::int64_t axis, const Dim& index) {
  return b.squeeze(b.slice(x, axis, position_of(index, size_at(x, axis)), 1), {axis});
}

Value* fit(Builder& b, Value* x, std::int64_t axis, const Dim& size) {
  const Dim present = size_at(x, axis);
  if (size == present || is_less(size, present).value_or(false)) {
    return b.slice(x, axis, 0, size);
  }
  op::Pad pad{.before = Dims(x->rank()), .after = Dims(x->rank())};
  pad.after[normalize_axis(axis, x->rank())] = size - present;
  return b.emit(std::move(pad), {x, b.scalar(0, x->dtype)});
}

std::vector<Value*> split(Builder& b, Value* x, std::int64_t axis, Dims sizes) {
  const Dim whole = size_at(x, axis);
  Dim total = 0;
  for (const Dim& size : sizes) {
    total = total + size;
  }
  if (const auto rest = std::ranges::find(sizes, Dim(-1)); rest != sizes.end()) {
    *rest = whole - (total + 1);
  } else {
    require(is_equal(total, whole).value_or(true), "parts that add up to {} cannot split an axis of size {}",
            to_string(total), to_string(whole));
  }
  std::vector<Value*> parts;
  Dim start = 0;
  for (const Dim& size : sizes) {
    parts.push_back(b.slice(x, axis, start, size));
    start = start + size;
  }
  return parts;
}

std::vector<Value*> split_evenly(Builder& b, Value* x, std::int64_t axis, std::int64_t count) {
  require(count > 0, "a split needs at least one part");
  require_part_count(count);
  const Dim whole = size_at(x, axis);
  require(!whole.is_constant() || whole.value() % count == 0, "an axis of size {} has no {} equal parts",
          to_string(whole), count);
  return split(b, x, axis, Dims(count, floor_div(whole, Dim(count))));
}

std::vector<Value*> unstack(Builder& b, Value* x, std::int64_t axis, std::int64_t count) {
  require_part_count(count);
  require(is_equal(size_at(x, axis), count).value_or(true), "an axis of size {} has no {} elements",
          to_string(size_at(x, axis)), count);
  std::vector<Value*> parts;
  for (std::int64_t index = 0; index < count; ++index) {
    parts.push_back(take(b, x, axis, index));
  }
  return parts;
}

Value* reverse(Builder& b, Value* x, const std::vector<std::int64_t>& axes) {
  std::vector<Range> ranges(axes.size());
  std::ranges::transform(axes, ranges.begin(),
                         [](std::int64_t axis) { return Range{.axis = axis, .step = -1}; });
  return slice(b, x, ranges);
}

}  // namespace strop::compose
