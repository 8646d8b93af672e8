// The operators that convert, rearrange or make up tensors in ways of TFLite's own.

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "import/common/arithmetic.h"
#include "import/common/movement.h"
#include "import/tensorflow/operators.h"
#include "import/tflite/operators.h"
#include "import/tflite/tensors.h"

namespace strop::tflite {
namespace {

/// For operators that do only what reading an input and writing an output do anyway.
Values hand_on(Builder& /*b*/, const Call& call) {
  return {call.input(0)};
}

Values cast_tensor(Builder& b, const Call& call) {
  Value* x = call.input(0);
  const bool from_complex = is_complex(call.input_entry(0));
  if (from_complex != is_complex(call.output_entry(0))) {
    x = from_complex ? compose::real_part(b, x) : compose::make_complex(b, x, nullptr);
  }
  return {b.cast(x, dtype_of(call.output_entry(0)))};
}

Values bitcast(Builder& b, const Call& call) {
  return {b.emit(op::Reinterpret{dtype_of(call.output_entry(0))}, {call.input(0)})};
}

Values shape_of(Builder& b, const Call& call) {
  Value* x = call.input(0);
  return {b.from_dims((is_complex(call.input_entry(0)) ? compose::real_part(b, x) : x)->shape)};
}

Values reshape(Builder& b, const Call& call) {
  if (call.has_input(1) && call.input(1)->rank() == 1) {
    return {compose::reshape_inferring(b, call.input(0), b.dims_of(call.input(1)))};
  }
  Shape shape = elements_of<std::int64_t>(call.options<schema::ReshapeOptions>().new_shape());
  if (shape == Shape{0}) {
    shape.clear();  // how old files spell a scalar
  }
  return {compose::reshape_inferring(b, call.input(0), to_dims(shape))};
}

Values concatenation(Builder& b, const Call& call) {
  const auto& options = call.options<schema::ConcatenationOptions>();
  require(options.activation() == schema::Activation::NONE, "a fused activation is not supported");
  Values parts = call.inputs();
  const bool of_scalars = !parts.empty() && parts.front()->rank() == 0;
  return {of_scalars ? compose::stack(b, parts, 0) : b.concat(std::move(parts), options.axis())};
}

Values pad(Builder& b, const Call& call) {
  Value* fill = call.has_input(2) ? b.reshape(call.input(2), {}) : call.zero_of(0);
  return tensorflow::lower_operation(b, "PadV2", {}, {call.input(0), call.input(1), fill});
}

Values strided_slice(Builder& b, const Call& call) {
  const auto& options = call.options<schema::StridedSliceOptions>();
  Value* begin = call.input(1);
  Value* end = options.end_is_offset() ? b.add(begin, call.input(2)) : call.input(2);
  return {compose::strided_slice(b, call.input(0),
                                 {.begin = b.dims_of(begin),
                                  .end = b.dims_of(end),
                                  .strides = b.integers_of(call.input(3), "the strides"),
                                  .begin_mask = options.begin_mask(),
                                  .end_mask = options.end_mask(),
                                  .ellipsis_mask = options.ellipsis_mask(),
                                  .new_axis_mask = options.new_axis_mask(),
                                  .shrink_axis_mask = options.shrink_axis_mask()})};
}

Value* as_indices(Builder& b, Value* integers) {
  return integers->dtype == DType::i16 ? b.cast(integers, DType::i32) : integers;
}

Values gather(Builder& b, const Call& call) {
  const auto& options = call.options<schema::GatherOptions>();
  Value* x = call.input(0);
  return {compose::gather_batched(b, x, as_indices(b, call.input(1)), options.axis(), options.batch_dims())};
}

Values embedding_lookup(Builder& b, const Call& call) {
  Value* rows = call.input(0);
  return {b.gather(call.input(1), rows, 0)};
}

/// The update moves, if it must, to lie wholly inside x.
Values dynamic_update_slice(Builder& b, const Call& call) {
  Value* x = call.input(0);
  Value* update = call.input_of_rank(1, x->rank());
  Value* starts = b.cast(call.input(2), DType::i64);
  // Trailing axes that the update fills need no index.
  int indexed = x->rank();
  while (indexed > 0 && update->shape[indexed - 1] == x->shape[indexed - 1]) {
    --indexed;
  }
  if (indexed == 0) {
    return {update};
  }
  const Dims grid(update->shape.begin(), update->shape.begin() + indexed);
  Values coordinates;
  for (int axis = 0; axis < indexed; ++axis) {
    Value* last_start = b.from_dim(x->shape[axis] - grid[axis]);
    Value* start =
        compose::relu(b, b.apply(Function::minimum, compose::take(b, starts, 0, axis), last_start));
    coordinates.push_back(b.expand(b.add(compose::iota(b, grid[axis], indexed - 1 - axis), start), grid));
  }
  return {b.emit(op::ScatterND{}, {x, compose::stack(b, coordinates, -1), update})};
}

Lowering random_numbers(bool normal) {
  return [normal](Builder& b, const Call& call) -> Values {
    return {b.random(b.dims_of(call.input(0)), normal)};
  };
}

Values rfft_2d(Builder& b, const Call& call) {
  const Dims lengths = b.dims_of(call.input(1));
  require(lengths.size() == 2, "two lengths are needed, and {} are given", lengths.size());
  Value* rows = compose::real_fft(b, call.input(0), lengths[1]);
  const bool is_one_row = lengths[0] == 1;
  return {is_one_row ? compose::fit(b, rows, -3, 1) : compose::fft(b, rows, -2, lengths[0], false)};
}

Lowering of_complex(Value* (*function)(Builder&, Value*)) {
  return [function](Builder& b, const Call& call) -> Values {
    require(is_complex(call.input_entry(0)), "the input must be complex");
    return {function(b, call.input(0))};
  };
}

}  // namespace

std::vector<Rule> tensor_rules() {
  using enum schema::Builtin;
  using enum Elements;
  return {
      {BITCAST, stored, bitcast},
      {CAST, stored, cast_tensor},
      {COMPLEX_ABS, complex, of_complex(compose::complex_abs)},
      {CONCATENATION, moved, concatenation},
      {DENSIFY, stored, hand_on},
      {DEQUANTIZE, real, hand_on},
      {DYNAMIC_UPDATE_SLICE, moved, dynamic_update_slice},
      {EMBEDDING_LOOKUP, moved, embedding_lookup},
      {GATHER, moved, gather},
      {IMAG, complex, of_complex(compose::imaginary_part)},
      {PAD, moved, pad},
      {PADV2, moved, pad},
      {QUANTIZE, real, hand_on},
      {RANDOM_STANDARD_NORMAL, real, random_numbers(true)},
      {RANDOM_UNIFORM, real, random_numbers(false)},
      {REAL, complex, of_complex(compose::real_part)},
      {RESHAPE, moved, reshape},
      {RFFT2D, complex, rfft_2d},
      {SHAPE, stored, shape_of},
      {STRIDED_SLICE, moved, strided_slice},
  };
}

}  // namespace strop::tflite
