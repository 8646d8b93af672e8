// Operations that rearrange elements in a way that does not depend on data.

#include "import/common/movement.h"
#include "import/tensorflow/call.h"
#include "import/tensorflow/parts.h"

namespace strop::tensorflow {
namespace {

/// Runs a move of input 0 on a complex tensor too, a part at a time.
template <Value* (*move)(Call&, Value*)>
Outputs moved(Call& call) {
  const auto* complex = std::get_if<Complex>(&call.operand(0));
  if (complex == nullptr) {
    return move(call, call.input(0));
  }
  Builder& b = call.builder();
  Value* real = move(call, compose::take(b, complex->pairs, -1, 0));
  Value* imaginary = move(call, compose::take(b, complex->pairs, -1, 1));
  return Operands{Complex{compose::stack(b, {real, imaginary}, -1)}};
}

Value* reshape(Call& call, Value* x) {
  return compose::reshape_inferring(call.builder(), x, call.sizes(1));
}

Value* expand_dims(Call& call, Value* x) {
  return call.builder().unsqueeze(x, {call.constant(1, "the axis")});
}

Value* squeeze(Call& call, Value* x) {
  const Integers axes = call.integers("squeeze_dims");
  return axes.empty() ? compose::squeeze_all(call.builder(), x) : call.builder().squeeze(x, axes);
}

Value* transpose(Call& call, Value* x) {
  Axes permutation;
  for (const std::int64_t axis : call.constants(1, "the permutation")) {
    permutation.push_back(normalize_axis(axis, x->rank()));
  }
  return call.builder().transpose(x, permutation);
}

/// A size of -1 takes the rest of its axis.
Value* slice(Call& call, Value* x) {
  op::Slice slice = {call.sizes(1), call.sizes(2), Integers(x->rank(), 1)};
  require(slice.starts.size() == x->shape.size() && slice.sizes.size() == x->shape.size(),
          "{} starts and {} sizes do not fit shape {}", slice.starts.size(), slice.sizes.size(),
          to_string(x->shape));
  for (int axis = 0; axis < x->rank(); ++axis) {
    slice.sizes[axis] =
        if_negative(slice.sizes[axis], x->shape[axis] - slice.starts[axis], slice.sizes[axis]);
  }
  return call.builder().emit(std::move(slice), {x});
}

Value* strided_slice(Call& call, Value* x) {
  return compose::strided_slice(call.builder(), x,
                                {.begin = call.sizes(1),
                                 .end = call.sizes(2),
                                 .strides = call.constants(3, "the strides"),
                                 .begin_mask = call.integer("begin_mask", 0),
                                 .end_mask = call.integer("end_mask", 0),
                                 .ellipsis_mask = call.integer("ellipsis_mask", 0),
                                 .new_axis_mask = call.integer("new_axis_mask", 0),
                                 .shrink_axis_mask = call.integer("shrink_axis_mask", 0)});
}

/// The axis is the first input of Concat, and the last of ConcatV2.
template <bool axis_is_last>
Outputs concat(Call& call) {
  std::vector<Value*> parts = call.inputs();
  const std::size_t position = axis_is_last ? parts.size() - 1 : 0;
  parts.erase(parts.begin() + static_cast<std::ptrdiff_t>(position));
  return call.builder().concat(parts, call.constant(position, "the axis"));
}

Outputs stack(Call& call) {
  return compose::stack(call.builder(), call.inputs(), call.integer("axis", 0));
}

Outputs unstack(Call& call) {
  return compose::unstack(call.builder(), call.input(0), call.integer("axis", 0), call.integer("num"));
}

Outputs split_evenly(Call& call) {
  return compose::split_evenly(call.builder(), call.input(1), call.constant(0, "the axis"),
                               call.integer("num_split"));
}

Outputs split_by_sizes(Call& call) {
  call.ignore({"num_split"});
  return compose::split(call.builder(), call.input(0), call.constant(2, "the axis"), call.sizes(1));
}

Outputs pad_with_constant(Call& call) {
  Value* fill = call.operands().size() > 2 ? call.input(2) : nullptr;
  return pad(call.builder(), call.input(0), call.input(1), op::PadMode::constant, fill);
}

Outputs pad_with_mirror(Call& call) {
  return pad(call.builder(), call.input(0), call.input(1), mirror_mode(call));
}

Outputs tile(Call& call) {
  return compose::tile(call.builder(), call.input(0), call.sizes(1));
}

Outputs broadcast_to(Call& call) {
  return call.builder().expand(call.input(0), call.sizes(1));
}

Outputs reverse(Call& call) {
  return compose::reverse(call.builder(), call.input(0), call.constants(1, "the axes"));
}

Outputs reverse_sequence(Call& call) {
  return compose::reverse_sequence(call.builder(), call.input(0), call.input(1), call.integer("seq_dim"),
                                   call.integer("batch_dim", 0));
}

Outputs roll(Call& call) {
  Builder& b = call.builder();
  const Dims shifts = call.sizes(1);
  const Integers axes = call.constants(2, "the axes");
  require(shifts.size() == axes.size(), "there are {} shifts for {} axes", shifts.size(), axes.size());
  Value* x = call.input(0);
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const Dim size = compose::size_at(x, axes[i]);
    const Dim wrapped = shifts[i] - floor_div(shifts[i], max(size, 1)) * size;
    const std::vector<Value*> parts = compose::split(b, x, axes[i], {size - wrapped, wrapped});
    x = b.concat({parts[1], parts[0]}, axes[i]);
  }
  return x;
}

Outputs depth_to_space(Call& call) {
  return compose::depth_to_space(call.builder(), call.input(0), call.integer("block_size"),
                                 channels_of(call));
}

Outputs space_to_depth(Call& call) {
  return compose::space_to_depth(call.builder(), call.input(0), call.integer("block_size"),
                                 channels_of(call));
}

using BlockMove = Value* (*)(Builder&, Value*, const Integers&, const Dims&);

template <BlockMove move>
Outputs move_blocks(Call& call) {
  return move(call.builder(), call.input(0), call.constants(1, "the block shape"), call.sizes(2));
}

template <BlockMove move>
Outputs move_square_blocks(Call& call) {
  return move(call.builder(), call.input(0), Integers(2, call.integer("block_size")), call.sizes(1));
}

}  // namespace

Value* pad(Builder& b, Value* x, Value* amounts, op::PadMode mode, Value* fill) {
  const Dims pairs = b.dims_of(amounts);
  require(pairs.size() == 2 * x->shape.size(), "{} amounts of padding do not fit shape {}", pairs.size(),
          to_string(x->shape));
  op::Pad pad = {.mode = mode};
  for (std::size_t i = 0; i < pairs.size(); i += 2) {
    pad.before.push_back(pairs[i]);
    pad.after.push_back(pairs[i + 1]);
  }
  return b.emit(std::move(pad), {x, fill != nullptr ? b.reshape(fill, {}) : b.scalar(0, x->dtype)});
}

op::PadMode mirror_mode(Call& call) {
  return call.choice<op::PadMode>("mode",
                                  {{"REFLECT", op::PadMode::reflect}, {"SYMMETRIC", op::PadMode::symmetric}});
}

std::vector<Operation> movement_operations() {
  return {
      {"BatchToSpace", move_square_blocks<compose::batch_to_space>},
      {"BatchToSpaceND", move_blocks<compose::batch_to_space>},
      {"BroadcastTo", broadcast_to},
      {"Concat", concat<false>},
      {"ConcatV2", concat<true>},
      {"DepthToSpace", depth_to_space},
      {"ExpandDims", moved<expand_dims>},
      {"MirrorPad", pad_with_mirror},
      {"Pack", stack},
      {"Pad", pad_with_constant},
      {"PadV2", pad_with_constant},
      {"Reshape", moved<reshape>},
      {"ReverseSequence", reverse_sequence},
      {"ReverseV2", reverse},
      {"Roll", roll},
      {"Slice", moved<slice>},
      {"SpaceToBatch", move_square_blocks<compose::space_to_batch>},
      {"SpaceToBatchND", move_blocks<compose::space_to_batch>},
      {"SpaceToDepth", space_to_depth},
      {"Split", split_evenly},
      {"SplitV", split_by_sizes},
      {"Squeeze", moved<squeeze>},
      {"StridedSlice", moved<strided_slice>},
      {"Tile", tile},
      {"Transpose", moved<transpose>},
      {"Unpack", unstack},
  };
}

}  // namespace strop::tensorflow
