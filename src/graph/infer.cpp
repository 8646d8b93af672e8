#include "graph/infer.h"

#include <algorithm>
#include <utility>

#include "graph/graph.h"
#include "graph/operands.h"
#include "graph/query.h"

namespace strop {
namespace {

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

bool takes_only_floats(Function function) {
  return (function >= Function::sqrt && function <= Function::hard_swish) || function == Function::atan2;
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
  if (takes_only_floats(function)) {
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

void require_floats_or_bytes(DType dtype) {
  require(dtype == DType::f32 || is_byte(dtype), "its program takes and gives float32 or bytes, not {}",
          name_of(dtype));
}

Type rule(const op::IntegerElementwise& op, const Operands& in) {
  check_program(op.program);
  in.expect(op.program.input_count);
  std::ranges::for_each(in, require_floats_or_bytes, &Type::dtype);
  require_floats_or_bytes(op.dtype);
  return {op.dtype, broadcast_all(in)};
}

Type rule(const op::Cast& op, const Operands& in) {
  return {op.dtype, in.alike(1).shape};
}

Type rule(const op::Reinterpret& op, const Operands& in) {
  const Type& x = in.alike(1);
  require(size_of(x.dtype) == size_of(op.dtype) && op.dtype != DType::boolean,
          "its bits cannot be read as {}", name_of(op.dtype));
  return {op.dtype, x.shape};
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

// Products, windows and sampling -------------------------------------------------------------------------

template <class Layer>
auto rule(const Layer& op, const Operands& in) {
  return infer_layer(op, in);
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

/// The shape rule confirms these before any kernel runs.
Types rule(const op::Custom& op, const Operands& /*in*/) {
  require(!op.results.empty(), "it needs an output");
  return op.results;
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
  const bool on_bytes = is_integer_product(op);
  require(may_have_epilogue(op), "{} cannot have an epilogue", name_of(op));
  require(epilogue.input_count <= std::ssize(inputs), "the epilogue of {} lacks inputs", name_of(op));
  const Types extra(inputs.end() - (epilogue.input_count - 1), inputs.end());
  inputs.resize(inputs.size() - extra.size());
  Types outputs = infer(op, inputs);
  const auto suits = [&](DType dtype) { return dtype == DType::f32 || (on_bytes && is_byte(dtype)); };
  require(suits(outputs[0].dtype), "only a float32 {} can have an epilogue", name_of(op));
  for (const Type& type : extra) {
    require(suits(type.dtype), "an epilogue takes float32, not {}", name_of(type.dtype));
    require_expandable(type.shape, outputs[0].shape);
  }
  return outputs;
}

}  // namespace strop
