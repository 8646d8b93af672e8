#include "graph/infer.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "graph/graph.h"
#include "graph/operands.h"

namespace strop {
namespace {

using Types = std::vector<Type>;

/// The sizes from `begin` up to `end`, which counts from the back where it is not positive.
Dims part_of(const Dims& shape, std::ptrdiff_t begin, std::ptrdiff_t end = 0) {
  return {shape.begin() + begin, end > 0 ? shape.begin() + end : shape.end() + end};
}

Dims joined(Dims front, const Dims& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

const Dim& from_back(const Dims& shape, std::size_t place) {
  return shape[shape.size() - place];
}

Dims with_size(Dims shape, int axis, const Dim& size) {
  shape[axis] = size;
  return shape;
}

Dims broadcast_all(const Operands& in) {
  Dims shape;
  for (const Type& type : in) {
    shape = broadcast(shape, type.shape);
  }
  return shape;
}

// Element-wise -------------------------------------------------------------------------------------------

bool is_bitwise(Function function) {
  return function == Function::bit_not ||
         (function >= Function::bit_and && function <= Function::shift_right);
}

void check_program(const Program& program) {
  require(program.input_count >= 1, "a program needs an input");
  std::int64_t slots = program.input_count;
  for (const Instruction& instruction : program.instructions) {
    require(!is_bitwise(instruction.function), "a program cannot hold {}", name_of(instruction.function));
    for (const int slot : instruction.operands) {
      require(slot >= 0 && slot < slots, "a program reads slot {} before it is filled", slot);
    }
    ++slots;
  }
}

Type rule(const op::Apply& op, const Operands& in) {
  const Function function = op.function;
  if (function == Function::select) {
    in.expect(3);
    in.of_dtype(0, DType::boolean);
    return {in.of_dtype(2, in[1].dtype).dtype, broadcast_all(in)};
  }
  const DType dtype = in.alike(arity(function)).dtype;
  if ((function >= Function::sqrt && function <= Function::hard_swish) || function == Function::atan2) {
    in.floats(0);
  }
  require(!is_bitwise(function) || !is_float(dtype), "it does not take floats");
  return {gives_boolean(function) ? DType::boolean : dtype, broadcast_all(in)};
}

Type rule(const op::Elementwise& op, const Operands& in) {
  check_program(op.program);
  in.alike(op.program.input_count);
  return {in.of_dtype(0, DType::f32).dtype, broadcast_all(in)};
}

Type rule(const op::Cast& op, const Operands& in) {
  return {op.dtype, in.alike(1).shape};
}

Type rule(const op::Quantize& /*op*/, const Operands& in) {
  in.expect(3);
  in.floats(1);
  return {in.integers(2).dtype, broadcast_all(in)};
}

Type rule(const op::Dequantize& /*op*/, const Operands& in) {
  in.expect(3);
  in.integers(0);
  in.integers(2);
  return {in.floats(1).dtype, broadcast_all(in)};
}

// Movement -----------------------------------------------------------------------------------------------

Type rule(const op::Reshape& op, const Operands& in) {
  const Type& x = in.alike(1);
  if (is_equal(product(x.shape), product(op.shape)) == false) {
    fail("cannot reshape {} to {}", to_string(x.shape), to_string(op.shape));
  }
  return {x.dtype, op.shape};
}

Type rule(const op::Transpose& op, const Operands& in) {
  Type result = {in.alike(1).dtype};
  in.of_rank(0, op.permutation.size());
  for (const int axis : op.permutation) {
    require(std::ranges::count(op.permutation, axis) == 1, "the permutation repeats axis {}", axis);
    result.shape.push_back(in.along(axis));
  }
  return result;
}

Type rule(const op::Slice& op, const Operands& in) {
  const Type& x = in.alike(1);
  const std::size_t rank = x.shape.size();
  require(op.starts.size() == rank && op.sizes.size() == rank && op.steps.size() == rank,
          "it needs a start, a size and a step for each axis");
  for (std::size_t axis = 0; axis < rank; ++axis) {
    require(op.steps[axis] != 0, "a step is zero");
    if (is_less(0, op.sizes[axis]) == true) {
      for (const Dim& position : {op.starts[axis], op.starts[axis] + (op.sizes[axis] - 1) * op.steps[axis]}) {
        require_at_least(position, 0, "a position");
        require_at_most(position, x.shape[axis] - 1, "a position");
      }
    }
  }
  return {x.dtype, op.sizes};
}

Type rule(const op::Expand& op, const Operands& in) {
  require_expandable(in.alike(1).shape, op.shape);
  return {in[0].dtype, op.shape};
}

Type rule(const op::Concat& op, const Operands& in) {
  Type result = in.alike(in.size());
  in.along(op.axis);
  for (std::size_t i = 1; i < in.size(); ++i) {
    const Dims& part = in.of_rank(i, result.shape.size());
    for (int axis = 0; axis < std::ssize(part); ++axis) {
      Dim& size = result.shape[axis];
      size = axis == op.axis ? size + part[axis] : unify(size, part[axis], "sizes along another axis");
    }
  }
  return result;
}

Type rule(const op::Pad& op, const Operands& in) {
  Type result = in.alike(2);
  in.one_element(1);
  require(op.before.size() == result.shape.size() && op.after.size() == result.shape.size(),
          "it needs two amounts for each axis");
  for (std::size_t axis = 0; axis < result.shape.size(); ++axis) {
    Dim& size = result.shape[axis];
    const Dim kept = size + min(op.before[axis], 0) + min(op.after[axis], 0);
    size = size + op.before[axis] + op.after[axis];
    const bool repeats = op.mode != op::PadMode::constant && is_less(0, size) == true;
    require_at_least(kept, repeats ? 1 : 0, "the size to pad");
  }
  return result;
}

Type rule(const op::Gather& op, const Operands& in) {
  in.expect(2);
  in.along(op.axis);
  const Dims front(in[0].shape.begin(), in[0].shape.begin() + op.axis);
  return {in[0].dtype, joined(joined(front, in.indices(1).shape), part_of(in[0].shape, op.axis + 1))};
}

/// The shape that GatherElements reads and ScatterElements writes.
Dims addressed_elements(int indexed_axis, const Operands& in) {
  in.along(indexed_axis);
  in.indices(1);
  const Dims& shape = in.of_rank(1, in[0].shape.size());
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (axis != indexed_axis) {
      require_at_most(shape[axis], in.along(axis), "a size of the indices");
    }
  }
  return shape;
}

/// The shape that GatherND reads and ScatterND writes.
Dims addressed_slices(int batch_axes, const Operands& in) {
  Dims indices = in.indices(1).shape;
  require(batch_axes >= 0 && batch_axes < std::ssize(indices), "the indices have too few axes");
  const std::int64_t depth = indices.back().value();
  require(depth <= std::ssize(in[0].shape) - batch_axes, "the indices address more axes than there are");
  for (int axis = 0; axis < batch_axes; ++axis) {
    indices[axis] = unify(indices[axis], in.along(axis), "the batch sizes");
  }
  return joined(part_of(indices, 0, -1), part_of(in[0].shape, batch_axes + depth));
}

Type rule(const op::GatherElements& op, const Operands& in) {
  in.expect(2);
  return {in[0].dtype, addressed_elements(op.axis, in)};
}

Type rule(const op::GatherND& op, const Operands& in) {
  in.expect(2);
  return {in[0].dtype, addressed_slices(op.batch_axes, in)};
}

Type rule(const op::ScatterElements& op, const Operands& in) {
  in.expect(3);
  require_same_type(in[2], {in[0].dtype, addressed_elements(op.axis, in)}, "the updates");
  return in[0];
}

Type rule(const op::ScatterND& /*op*/, const Operands& in) {
  in.expect(3);
  require_same_type(in[2], {in[0].dtype, addressed_slices(0, in)}, "the updates");
  return in[0];
}

// Sizes as values, and values as sizes -------------------------------------------------------------------

Type rule(const op::FromDims& op, const Operands& in) {
  in.expect(0);
  require(element_count(op.shape) == std::ssize(op.elements), "the elements do not fill the shape");
  return {op.dtype, to_dims(op.shape)};
}

Type rule(const op::ToDims& op, const Operands& in) {
  unify(product(in.alike(1).shape), std::ssize(op.symbols), "the numbers of elements and of symbols");
  require(!is_float(in[0].dtype), "it does not take floats");
  return in[0];
}

Type rule(const op::Iota& op, const Operands& in) {
  in.expect(0);
  return {DType::i64, {op.count}};
}

// Reductions ---------------------------------------------------------------------------------------------

Type reduced(const Axes& axes, const Operands& in) {
  Type result = in.alike(1);
  require(std::ranges::adjacent_find(axes, std::greater_equal()) == axes.end(),
          "the axes must be sorted and distinct");
  for (const int axis : axes) {
    in.along(axis);
    result.shape[axis] = 1;
  }
  return result;
}

Type rule(const op::Reduce& op, const Operands& in) {
  return reduced(op.axes, in);
}

Type rule(const op::ArgExtreme& op, const Operands& in) {
  const Type result = reduced({op.axis}, in);
  if (is_less(0, product(result.shape)) == true) {
    require_at_least(in.along(op.axis), 1, "the size of the axis");
  }
  return {DType::i64, result.shape};
}

Type rule(const op::Cumulate& op, const Operands& in) {
  require(op.reduction != op::Reduction::mean, "there is no running mean");
  reduced({op.axis}, in);
  return in[0];
}

Types rule(const op::TopK& op, const Operands& in) {
  const Type& x = in.alike(1);
  require_at_most(op.count, in.along(op.axis), "the number to take");
  const Dims shape = with_size(x.shape, op.axis, op.count);
  return {{x.dtype, shape}, {DType::i64, shape}};
}

Type rule(const op::Softmax& op, const Operands& in) {
  reduced({op.axis}, in);
  return in.floats(0);
}

Type rule(const op::Normalize& op, const Operands& in) {
  reduced(op.axes, in);
  return in.floats(0);
}

// Products and windows -----------------------------------------------------------------------------------

Dims product_shape(const Dims& a, const Dims& b, bool transpose_b) {
  require(a.size() >= 2 && b.size() >= 2, "a matrix needs two axes");
  unify(a.back(), from_back(b, transpose_b ? 1 : 2), "the inner sizes");
  return joined(broadcast(part_of(a, 0, -2), part_of(b, 0, -2)),
                {from_back(a, 2), from_back(b, transpose_b ? 2 : 1)});
}

Type rule(const op::MatMul& op, const Operands& in) {
  const Type& a = in.alike(2);
  return {a.dtype, product_shape(a.shape, in[1].shape, op.transpose_b)};
}

Dim extent_of(const WindowAxis& axis) {
  for (const std::int64_t number : {axis.size, axis.stride, axis.dilation}) {
    require(number >= 1 && number <= kLargestSize, "a window cannot have a size, stride or dilation of {}",
            number);
  }
  return (axis.size - 1) * axis.dilation + 1;
}

Dim transposed_output_size(const WindowAxis& axis, const Dim& size) {
  return extent_of(axis) + (size - 1) * axis.stride - axis.pad_before - axis.pad_after;
}

Dim checked_output_size(const WindowAxis& axis, const Dim& size) {
  require_at_least(axis.pad_before, 0, "a pad");
  require_at_least(axis.pad_after, 0, "a pad");
  Dim result = output_size(axis, size);
  if (is_less(result, 0) == true) {
    fail("a size of {} is too small for a window that spans {}", to_string(size), to_string(extent_of(axis)));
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

Type convolved(const Window& window, std::int64_t groups, const Operands& in,
               decltype(output_size) size_after) {
  const DType dtype = in.alike(2).dtype;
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
  return {dtype, std::move(shape)};
}

Type rule(const op::Conv& op, const Operands& in) {
  return convolved(op.window, op.groups, in, checked_output_size);
}

Type rule(const op::ConvTranspose& op, const Operands& in) {
  return convolved(op.window, op.groups, in, transposed_output_size);
}

Type rule(const op::Pool& op, const Operands& in) {
  return {in.alike(1).dtype, windowed(op.window, in, checked_output_size)};
}

Type rule(const op::Attention& /*op*/, const Operands& in) {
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

Types rule(const op::Recurrent& op, const Operands& in) {
  in.alike(4);
  const bool lstm = op.cell == op::Cell::lstm;
  const Dims& projected = in.of_rank(0, 3);
  const Dim hidden = in.of_rank(1, 2)[0];
  const Type state = {in.floats(0).dtype, {projected[1], hidden}};
  unify(projected[2], hidden * (lstm ? 4 : 3), "the widths of the input and of the gates");
  unify(in[1].shape[1], hidden * (lstm ? 4 : 3), "the widths of the weights and of the gates");
  require_same_shape(in[2].shape, state.shape, "the hidden state");
  require_same_shape(in[3].shape, lstm ? state.shape : Dims{hidden}, lstm ? "the cell state" : "the bias");
  Types results(lstm ? 3 : 2, state);
  results[0].shape = joined({projected[0]}, state.shape);
  return results;
}

// Sampling -----------------------------------------------------------------------------------------------

void require_something_to_sample(const Dims& source, const Dims& result) {
  if (std::ranges::count(source, 0) > 0 && is_less(0, product(result)) == true) {
    fail("there is nothing to sample");
  }
}

Type rule(const op::Resize& op, const Operands& in) {
  Type result = {in.alike(1).dtype};
  for (const op::ResizeAxis& axis : op.axes) {
    require(axis.scale >= 0 && std::isfinite(axis.scale), "a scale cannot be {}", axis.scale);
    require(std::isfinite(axis.crop_begin) && std::isfinite(axis.crop_end), "a crop must be finite");
    result.shape.push_back(axis.size);
  }
  require_something_to_sample(in.of_rank(0, op.axes.size()), result.shape);
  return result;
}

Type rule(const op::GridSample& /*op*/, const Operands& in) {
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

Type rule(const op::RoiAlign& op, const Operands& in) {
  Dims shape = crops_shape(op.height, op.width, in);
  return {in.floats(0).dtype, std::move(shape)};
}

Type rule(const op::CropAndResize& op, const Operands& in) {
  require(op.interpolation != op::Interpolation::cubic, "it has no cubic interpolation");
  return {DType::f32, crops_shape(op.height, op.width, in)};
}

// Other mathematics --------------------------------------------------------------------------------------

Type rule(const op::Dft& /*op*/, const Operands& in) {
  in.expect(1);
  unify(in.of_least_rank(0, 2).back(), 2, "the parts of a complex number");
  return in.floats(0);
}

Type rule(const op::Determinant& /*op*/, const Operands& in) {
  in.expect(1);
  const Dims& shape = in.of_least_rank(0, 2);
  unify(from_back(shape, 2), shape.back(), "the sides of the matrix");
  return {in.floats(0).dtype, part_of(shape, 0, -2)};
}

Type rule(const op::Random& op, const Operands& in) {
  require_same_type(in.alike(1), {DType::i64, {2}}, "the key");
  return {DType::f32, op.shape};
}

// Results whose size depends on data ---------------------------------------------------------------------

Type rule(const op::NonZero& op, const Operands& in) {
  return {DType::i64, {op.count, std::ssize(in.alike(1).shape)}};
}

Types rule(const op::Unique& op, const Operands& in) {
  const Type& x = in.alike(1);
  const Type inverse = {DType::i64, {in.along(op.axis)}};
  const Type counted = {DType::i64, {op.count}};
  return {{x.dtype, with_size(x.shape, op.axis, op.count)}, counted, inverse, counted};
}

Type rule(const op::NonMaxSuppression& op, const Operands& in) {
  in.expect(5);
  in.floats(0);
  in.floats(1);
  const Dims& scores = in.of_rank(1, 3);
  require_same_shape(in[0].shape, {scores[0], scores[2], 4}, "the boxes");
  for (const std::size_t scalar : {2, 3, 4}) {
    in.one_element(scalar);
  }
  return {DType::i64, {op.count, 3}};
}

// Control flow -------------------------------------------------------------------------------------------

void require_ports(const std::vector<Port>& ports, const Types& types, std::string_view what) {
  require(ports.size() == types.size(), "a subgraph has {} {}s, not {}", ports.size(), what, types.size());
  for (std::size_t i = 0; i < ports.size(); ++i) {
    require_same_type(ports[i].value->type(), types[i], fmt::format("the subgraph's {} {}", what, i));
  }
}

Types rule(const op::If& op, const Operands& in) {
  require(in.size() >= 1 && op.then_branch && op.else_branch, "it needs a condition and two branches");
  in.of_dtype(0, DType::boolean);
  in.one_element(0);
  for (const Graph* branch : {op.then_branch.get(), op.else_branch.get()}) {
    require_ports(branch->inputs(), {in.begin() + 1, in.end()}, "input");
    require_ports(branch->outputs(), op.results, "output");
  }
  return op.results;
}

Types rule(const op::Loop& op, const Operands& in) {
  const auto carried = static_cast<std::size_t>(op.carried_count);
  require(op.body && carried <= op.results.size() && carried + 2 <= in.size(),
          "it needs a limit, a condition, a body and the carried values");
  in.of_dtype(0, DType::i64);
  in.of_dtype(1, DType::boolean);
  in.one_element(0);
  in.one_element(1);

  Types inputs(in.begin() + 1, in.end());
  inputs[0] = {DType::i64, {}};
  require_ports(op.body->inputs(), inputs, "input");
  Types outputs = {{DType::boolean, {}}};
  for (std::size_t i = 0; i < op.results.size(); ++i) {
    const Type& result = op.results[i];
    if (i < carried) {
      require_same_type(result, op.body->inputs()[i + 1].value->type(), "a carried result");
    }
    require(i < carried || !result.shape.empty(), "a stacked result needs an axis");
    outputs.push_back({result.dtype, part_of(result.shape, i < carried ? 0 : 1)});
  }
  require_ports(op.body->outputs(), outputs, "output");
  return op.results;
}

}  // namespace

std::vector<Type> infer(const Op& op, const std::vector<Type>& inputs) {
  try {
    Types outputs = std::visit([&](const auto& each) { return Types{rule(each, Operands(inputs))}; }, op);
    for (const Type& output : outputs) {
      require_possible(output.shape);
    }
    return outputs;
  } catch (const Error& error) {
    constexpr std::size_t kMostListed = 6;
    std::string listed;
    for (std::size_t i = 0; i < std::min(inputs.size(), kMostListed); ++i) {
      listed += (i == 0 ? "" : ", ") + to_string(inputs[i]);
    }
    fail("{}({}{}): {}", name_of(op), listed, inputs.size() > kMostListed ? ", ..." : "", error.what());
  }
}

std::vector<Type> infer_fused(const Op& op, const Program& epilogue, std::vector<Type> inputs) {
  if (epilogue.empty() && epilogue.input_count == 1) {
    return infer(op, inputs);
  }
  check_program(epilogue);
  require(holds_any<op::Conv, op::ConvTranspose, op::MatMul, op::Pool, op::Normalize>(op),
          "{} cannot have an epilogue", name_of(op));
  require(epilogue.input_count <= std::ssize(inputs), "the epilogue of {} lacks inputs", name_of(op));
  const Types extra(inputs.end() - (epilogue.input_count - 1), inputs.end());
  inputs.resize(inputs.size() - extra.size());
  Types outputs = infer(op, inputs);
  require(outputs[0].dtype == DType::f32, "only a float32 {} can have an epilogue", name_of(op));
  for (const Type& type : extra) {
    require(type.dtype == DType::f32, "an epilogue takes float32, not {}", name_of(type.dtype));
    require_expandable(type.shape, outputs[0].shape);
  }
  return outputs;
}

Dim output_size(const WindowAxis& axis, const Dim& size) {
  return floor_div(size + axis.pad_before + axis.pad_after - extent_of(axis), axis.stride) + 1;
}

}  // namespace strop
