// The rules of type inference for products, windows and sampling.

#include <algorithm>
#include <cmath>
#include <utility>

#include "graph/infer.h"
#include "graph/operands.h"
#include "graph/query.h"

namespace strop {
namespace {

Dims product_shape(const Dims& a, const Dims& b, bool transpose_b) {
  require(a.size() >= 2 && b.size() >= 2, "a matrix needs two axes");
  unify(a.back(), from_back(b, transpose_b ? 1 : 2), "the inner sizes");
  return joined(broadcast(part_of(a, 0, -2), part_of(b, 0, -2)),
                {from_back(a, 2), from_back(b, transpose_b ? 2 : 1)});
}

Dim checked_span(const WindowAxis& axis) {
  for (const std::int64_t number : {axis.size, axis.stride, axis.dilation}) {
    require(number >= 1 && number <= kLargestSize, "a window cannot have a size, stride or dilation of {}",
            number);
  }
  for (const Dim& pad : {axis.pad_before, axis.pad_after}) {
    require_at_least(pad, -kLargestSize, "a pad");
    require_at_most(pad, kLargestSize, "a pad");
  }
  return span_of(axis);
}

Dim transposed_output_size(const WindowAxis& axis, const Dim& size) {
  return checked_span(axis) + (size - 1) * axis.stride - axis.pad_before - axis.pad_after;
}

Dim checked_output_size(const WindowAxis& axis, const Dim& size) {
  require_at_least(axis.pad_before, 0, "a pad");
  require_at_least(axis.pad_after, 0, "a pad");
  Dim result = output_size(axis, size);
  if (is_less(result, 0) == true) {
    fail("a size of {} is too small for a window that spans {}", to_string(size),
         to_string(checked_span(axis)));
  }
  return result;
}

Dims windowed(const Window& window, const Operands& in, decltype(output_size) size_after) {
  Dims shape = in.of_rank(0, window.size() + 2);
  for (std::size_t axis = 0; axis < window.size(); ++axis) {
    shape[axis + 1] = size_after(window[axis], shape[axis + 1]);
  }
  return shape;
}

Dims convolved(const Window& window, std::int64_t groups, const Operands& in,
               decltype(output_size) size_after) {
  Dims shape = windowed(window, in, size_after);
  const Dims& weights = in.of_rank(1, shape.size());
  for (std::size_t axis = 0; axis < window.size(); ++axis) {
    unify(weights[axis], window[axis].size, "the sizes of the weights and of the window");
  }
  require(groups >= 1, "there cannot be {} groups", groups);
  unify(shape.back(), from_back(weights, 2) * groups, "the channels of the input and of the weights");
  require(!weights.back().is_constant() || weights.back().value() % groups == 0,
          "the output channels do not divide into {} groups", groups);
  shape.back() = weights.back();
  return shape;
}

/// Checks what the integer products share, given the shape of the result.
Type integer_product(DType dtype, Dims shape, const Operands& in) {
  in.bytes(1);
  in.of_dtype(2, in[0].dtype);
  in.of_dtype(3, in[1].dtype);
  in.of_rank(2, 0);
  if (!in[3].shape.empty()) {
    require_same_shape(in[3].shape, {shape.back()}, "the weights' zero points");
  }
  require(is_byte(dtype) || dtype == DType::i32 || dtype == DType::f32, "it cannot give {}", name_of(dtype));
  return {dtype, std::move(shape)};
}

void require_something_to_sample(const Dims& source, const Dims& result) {
  if (std::ranges::count(source, 0) > 0 && is_less(0, product(result)) == true) {
    fail("there is nothing to sample");
  }
}

Dims crops_shape(std::int64_t height, std::int64_t width, const Operands& in) {
  in.expect(3);
  in.floats(1);
  in.indices(2);
  unify(in.of_rank(1, 2)[1], 4, "the sizes of a box");
  const Dim count = unify(in[1].shape[0], in.of_rank(2, 1)[0], "the numbers of boxes and of images");
  Dims shape = {count, height, width, in.of_rank(0, 4).back()};
  require_something_to_sample(in[0].shape, shape);
  return shape;
}

}  // namespace

Dim output_size(const WindowAxis& axis, const Dim& size) {
  return floor_div(size + axis.pad_before + axis.pad_after - checked_span(axis), axis.stride) + 1;
}

Type infer_layer(const op::MatMul& op, const Operands& in) {
  const Type& a = in.alike(2);
  return {a.dtype, product_shape(a.shape, in[1].shape, op.transpose_b)};
}

Type infer_layer(const op::Conv& op, const Operands& in) {
  return {in.alike(2).dtype, convolved(op.window, op.groups, in, checked_output_size)};
}

Type infer_layer(const op::ConvTranspose& op, const Operands& in) {
  return {in.alike(2).dtype, convolved(op.window, op.groups, in, transposed_output_size)};
}

Type infer_layer(const op::IntegerConv& op, const Operands& in) {
  in.expect(4);
  in.bytes(0);
  return integer_product(op.dtype, convolved(op.window, op.groups, in, checked_output_size), in);
}

Type infer_layer(const op::IntegerMatMul& op, const Operands& in) {
  in.expect(4);
  if (in[0].dtype != DType::f32) {
    in.bytes(0);
  }
  return integer_product(op.dtype, product_shape(in[0].shape, in[1].shape, op.transpose_b), in);
}

Type infer_layer(const op::Pool& op, const Operands& in) {
  return {in.alike(1).dtype, windowed(op.window, in, checked_output_size)};
}

Type infer_layer(const op::Attention& /*op*/, const Operands& in) {
  in.alike(in.size() == 4 ? 4 : 3);
  Dims scores = product_shape(in.floats(0).shape, in[1].shape, true);
  if (in.size() == 4) {
    const Dims masked = broadcast(scores, in[3].shape);
    require_same_shape(part_of(masked, std::ssize(masked) - 2), part_of(scores, std::ssize(scores) - 2),
                       "the mask");
    scores = joined(part_of(masked, 0, -2), {from_back(scores, 2), scores.back()});
  }
  return {in[0].dtype, product_shape(scores, in[2].shape, false)};
}

Types infer_layer(const op::Recurrent& op, const Operands& in) {
  in.alike(4);
  const bool lstm = op.cell == op::Cell::lstm;
  const Dims& projected = in.of_rank(0, 3);
  const Dim hidden = in.of_rank(1, 2)[0];
  const Type state = {in.floats(0).dtype, {projected[1], hidden}};
  unify(projected[2], hidden * gate_count(op.cell), "the widths of the input and of the gates");
  unify(in[1].shape[1], hidden * gate_count(op.cell), "the widths of the weights and of the gates");
  require_same_shape(in[2].shape, state.shape, "the hidden state");
  require_same_shape(in[3].shape, lstm ? state.shape : Dims{hidden}, lstm ? "the cell state" : "the bias");
  Types results(lstm ? 3 : 2, state);
  results[0].shape = joined({projected[0]}, state.shape);
  return results;
}

Type infer_layer(const op::Resize& op, const Operands& in) {
  Type result = {in.alike(1).dtype};
  for (const op::ResizeAxis& axis : op.axes) {
    require(axis.scale >= 0 && std::isfinite(axis.scale), "a scale cannot be {}", axis.scale);
    require(std::isfinite(axis.crop_begin) && std::isfinite(axis.crop_end), "a crop must be finite");
    result.shape.push_back(axis.size);
  }
  require_something_to_sample(in.of_rank(0, op.axes.size()), result.shape);
  return result;
}

Type infer_layer(const op::GridSample& /*op*/, const Operands& in) {
  in.expect(2);
  const Dims& x = in.of_least_rank(0, 3);
  in.floats(1);
  Dims shape = in.of_least_rank(1, 2);
  unify(shape.back(), std::ssize(x) - 2, "the numbers of coordinates and of spatial axes");
  shape.front() = unify(x.front(), shape.front(), "the batch sizes");
  shape.back() = x.back();
  require_something_to_sample(x, shape);
  return {in[0].dtype, std::move(shape)};
}

Type infer_layer(const op::RoiAlign& op, const Operands& in) {
  Dims shape = crops_shape(op.height, op.width, in);
  return {in.floats(0).dtype, std::move(shape)};
}

Type infer_layer(const op::CropAndResize& op, const Operands& in) {
  require(op.interpolation != op::Interpolation::cubic, "it has no cubic interpolation");
  return {DType::f32, crops_shape(op.height, op.width, in)};
}

}  // namespace strop
