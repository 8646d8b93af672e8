#include <algorithm>
#include <cstring>
#include <numeric>

#include "base/odometer.h"
#include "graph/fold.h"
#include "graph/slice_view.h"
#include "reference/layout.h"
#include "reference/numbers.h"
#include "reference/operators.h"

namespace strop::reference {
namespace {

/// Copies all of `part` into `whole`, with its first element at `offset`.
void paste(const Tensor& part, const Tensor& whole, std::int64_t offset) {
  const std::size_t element_size = size_of(part.dtype());
  if (part.size() > 0) {
    copy_strided(part.shape(), element_size, part.data(), dense_strides(part.shape()),
                 whole.data() + offset * element_size, dense_strides(whole.shape()));
  }
}

std::int64_t offset_of(const Shape& index, const Shape& shape) {
  return std::inner_product(index.begin(), index.end(), dense_strides(shape).begin(), std::int64_t{0});
}

/// The runs of a tensor's elements that indices pick out, in order.
struct Runs {
  std::vector<std::int64_t> offsets;
  std::int64_t length = 1;
};

Runs element_runs(const Tensor& x, const Tensor& indices, int axis) {
  Runs runs = {to_vector<std::int64_t>(indices)};
  Strides strides = dense_strides(x.shape());
  const std::int64_t indexed_stride = std::exchange(strides[axis], 0);
  Odometer at(indices.shape());
  for (std::int64_t& offset : runs.offsets) {
    offset = at.offset(strides) + checked_index(offset, x.shape()[axis]) * indexed_stride;
    at.next();
  }
  return runs;
}

Runs slice_runs(const Tensor& x, const Tensor& indices, int batch_axes) {
  const std::vector<std::int64_t> numbers = to_vector<std::int64_t>(indices);
  const std::int64_t end_axis = batch_axes + indices.shape().back();
  const Strides strides = dense_strides(x.shape());
  Strides batch_strides(strides.begin(), strides.begin() + batch_axes);
  batch_strides.resize(indices.rank(), 0);

  Runs runs = {.length = element_count({x.shape().begin() + end_axis, x.shape().end()})};
  auto number = numbers.begin();
  for (Odometer at({indices.shape().begin(), indices.shape().end() - 1}); !at.done(); at.next()) {
    std::int64_t offset = at.offset(batch_strides);
    for (int axis = batch_axes; axis < end_axis; ++axis) {
      offset += checked_index(*number++, x.shape()[axis]) * strides[axis];
    }
    runs.offsets.push_back(offset);
  }
  return runs;
}

Tensor gathered(const Call& call, const Runs& runs) {
  Tensor result(call.dtype(), call.shape());
  const std::size_t element_size = size_of(call.dtype());
  std::byte* to = result.data();
  for (const std::int64_t offset : runs.offsets) {
    to = std::copy_n(call[0].data() + offset * element_size, runs.length * element_size, to);
  }
  return result;
}

Tensor scattered(const Call& call, const Runs& runs, op::Combine combine) {
  return with_working_type(call.dtype(), [&]<class T>(T) {
    const Tensor result = convert(call[0].clone(), dtype_of<T>());
    const Tensor updates = convert(call[2], dtype_of<T>());
    T* target = elements<T>(result);
    const T* update = elements<T>(updates);
    for (const std::int64_t offset : runs.offsets) {
      for (std::int64_t i = offset; i < offset + runs.length; ++i) {
        target[i] = combined(combine, target[i], *update++);
      }
    }
    return convert(result, call.dtype());
  });
}

}  // namespace

Tensor compute(const op::Reshape& /*op*/, const Call& call) {
  return call[0].reshaped(call.shape());
}

Tensor compute(const op::Transpose& op, const Call& call) {
  return transposed(call[0], op.permutation);
}

Tensor compute(const op::Slice& op, const Call& call) {
  const SliceView view = view_of_slice(op, dense_strides(call[0].shape()));
  return strided(call[0], call.shape(), view.strides, view.offset);
}

Tensor compute(const op::Expand& /*op*/, const Call& call) {
  return strided(call[0], call.shape(), strides_as(call[0], call.shape()));
}

Tensor compute(const op::Concat& op, const Call& call) {
  Tensor result(call.dtype(), call.shape());
  const std::int64_t stride = dense_strides(result.shape())[op.axis];
  std::int64_t start = 0;
  for (const Tensor& part : call.inputs) {
    paste(part, result, start * stride);
    start += part.shape()[op.axis];
  }
  return result;
}

Tensor compute(const op::Pad& op, const Call& call) {
  const Shape shape = call.shape();
  Shape kept_start;
  Shape kept_shape;
  Shape before;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    kept_start.push_back(max(-op.before[axis], 0).value());
    kept_shape.push_back(call[0].shape()[axis] - kept_start[axis] + min(op.after[axis], 0).value());
    before.push_back(max(op.before[axis], 0).value());
  }
  Tensor x = call[0];
  if (kept_shape != x.shape()) {
    x = strided(x, kept_shape, dense_strides(x.shape()), offset_of(kept_start, x.shape()));
  }

  if (op.mode == op::PadMode::constant) {
    Tensor result = strided(call[1], shape, Strides(shape.size(), 0));
    paste(x, result, offset_of(before, shape));
    return result;
  }
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (shape[axis] != kept_shape[axis]) {
      std::vector<std::int64_t> positions(shape[axis]);
      for (std::int64_t i = 0; i < shape[axis]; ++i) {
        positions[i] = folded_position(op.mode, i - before[axis], kept_shape[axis]);
      }
      x = take(x, axis, positions);
    }
  }
  return x;
}

Tensor compute(const op::Gather& op, const Call& call) {
  std::vector<std::int64_t> positions = to_vector<std::int64_t>(call[1]);
  for (std::int64_t& position : positions) {
    position = checked_index(position, call[0].shape()[op.axis]);
  }
  return take(call[0], op.axis, positions).reshaped(call.shape());
}

Tensor compute(const op::GatherElements& op, const Call& call) {
  return gathered(call, element_runs(call[0], call[1], op.axis));
}

Tensor compute(const op::GatherND& op, const Call& call) {
  return gathered(call, slice_runs(call[0], call[1], op.batch_axes));
}

Tensor compute(const op::ScatterElements& op, const Call& call) {
  return scattered(call, element_runs(call[0], call[1], op.axis), op.combine);
}

Tensor compute(const op::ScatterND& op, const Call& call) {
  return scattered(call, slice_runs(call[0], call[1], 0), op.combine);
}

Tensor compute(const op::FromDims& op, const Call& /*call*/) {
  return tensor_of(op);
}

Tensor compute(const op::ToDims& /*op*/, const Call& call) {
  return call[0];
}

Tensor compute(const op::Iota& /*op*/, const Call& call) {
  Tensor result(DType::i64, call.shape());
  const std::span numbers = result.values<std::int64_t>();
  std::iota(numbers.begin(), numbers.end(), std::int64_t{0});
  return result;
}

}  // namespace strop::reference
