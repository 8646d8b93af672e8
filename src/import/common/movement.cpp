#include "import/common/movement.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/convert.h"
#include "base/error.h"
#include "graph/operands.h"
#include "import/common/arithmetic.h"
#include "import/common/dilation.h"

namespace strop::compose {
namespace {

/// Views x as `parts`, permutes those, and views the result as `shape`.
Value* shuffle(Builder& b, Value* x, Dims parts, Axes permutation, Dims shape) {
  return b.reshape(b.transpose(b.reshape(x, std::move(parts)), std::move(permutation)), std::move(shape));
}

Value* image_of_blocks(Builder& b, Value* x, std::int64_t block, Channels channels) {
  require(x->rank() == 4, "an image of rank 4 is needed, and this has shape {}", to_string(x->shape));
  require(block > 0, "the block size must be positive, and is {}", block);
  return to_channels_last(b, x, channels);
}

void check_blocks(const Value* x, const std::vector<std::int64_t>& blocks, const Dims& margins) {
  require(blocks.size() < x->shape.size() && margins.size() == 2 * blocks.size(),
          "{} block sizes and {} margins do not fit shape {}", blocks.size(), margins.size(),
          to_string(x->shape));
  require(std::ranges::all_of(blocks, [](std::int64_t block) { return block > 0; }),
          "block sizes must be positive");
}

/// The axes from `first` on, as one.
Dim product_from(const Dims& shape, std::size_t first) {
  return product(Dims(shape.begin() + static_cast<std::ptrdiff_t>(first), shape.end()));
}

Dim count_steps(Builder& b, Value* start, Value* limit, Value* step) {
  require(!step->constant || to_vector<double>(*step->constant) != std::vector{0.0},
          "a range's step must not be zero");
  if (is_integer(start->dtype)) {
    const Dim distance = b.dims_of(limit).front() - b.dims_of(start).front();
    return ceil_div(distance, b.dims_of(step).front());
  }
  Value* steps = b.apply(Function::ceil, b.divide(b.subtract(limit, start), step));
  return b.dims_of(b.cast(steps, DType::i64)).front();
}

}  // namespace

Dim size_at(const Value* x, std::int64_t axis) {
  return x->shape[normalize_axis(axis, x->rank())];
}

Value* reshape_inferring(Builder& b, Value* x, Dims shape) {
  require(std::ranges::count(shape, Dim(-1)) <= 1, "the shape {} leaves several sizes open",
          to_string(shape));
  if (const auto rest = std::ranges::find(shape, Dim(-1)); rest != shape.end()) {
    // Cancelling the sizes that both shapes have keeps the quotient simple, and defined where one is zero.
    Dims dividend = x->shape;
    Dim divisor = 1;
    for (const Dim& size : shape) {
      if (const auto same = std::ranges::find(dividend, size); same != dividend.end()) {
        dividend.erase(same);
      } else if (size != -1) {
        divisor = divisor * size;
      }
    }
    require(divisor != 0, "the open size in {} could be anything", to_string(shape));
    *rest = floor_div(product(dividend), divisor);
  }
  return b.reshape(x, std::move(shape));
}

Value* flatten(Builder& b, Value* x, std::int64_t axis) {
  const int first_column = axis == x->rank() ? x->rank() : normalize_axis(axis, x->rank());
  const Dim rows = product(Dims(x->shape.begin(), x->shape.begin() + first_column));
  return b.reshape(x, {rows, product_from(x->shape, first_column)});
}

Value* squeeze_all(Builder& b, Value* x) {
  Shape shape = to_shape(x->shape);
  std::erase(shape, 1);
  return b.reshape(x, to_dims(shape));
}

Value* stack(Builder& b, const std::vector<Value*>& parts, std::int64_t axis) {
  std::vector<Value*> slices(parts.size());
  std::ranges::transform(parts, slices.begin(), [&](Value* part) { return b.unsqueeze(part, {axis}); });
  return b.concat(std::move(slices), axis);
}

Value* tile(Builder& b, Value* x, const Dims& repeats) {
  require(repeats.size() == x->shape.size(), "{} repeats were given for shape {}", repeats.size(),
          to_string(x->shape));
  Dims once;
  Dims repeated;
  Dims shape;
  for (std::size_t i = 0; i < repeats.size(); ++i) {
    if (repeats[i] != 1) {
      once.emplace_back(1);
      repeated.push_back(repeats[i]);
    }
    if (x->shape[i] != 1) {
      once.push_back(x->shape[i]);
      repeated.push_back(x->shape[i]);
    }
    shape.push_back(repeats[i] * x->shape[i]);
  }
  return b.reshape(b.expand(b.reshape(x, std::move(once)), repeated), std::move(shape));
}

Value* reverse_sequence(Builder& b, Value* x, Value* lengths, std::int64_t time_axis,
                        std::int64_t batch_axis) {
  const int time = normalize_axis(time_axis, x->rank());
  const int batch = normalize_axis(batch_axis, x->rank());
  require(time != batch, "time and batch must be different axes");
  Dims along_batch(x->rank(), 1);
  along_batch[batch] = x->shape[batch];
  Value* ends = b.reshape(b.cast(lengths, DType::i64), std::move(along_batch));
  Value* steps = iota(b, x->shape[time], x->rank() - 1 - time);
  Value* mirrored = b.subtract(b.subtract(ends, 1.0), steps);
  Value* positions = b.select(b.apply(Function::less, steps, ends), mirrored, steps);
  return b.emit(op::GatherElements{time}, {x, b.expand(positions, x->shape)});
}

Value* depth_to_space(Builder& b, Value* x, std::int64_t block, Channels channels, DepthOrder order) {
  Value* image = image_of_blocks(b, x, block, channels);
  const Dims& in = image->shape;
  const Dim depth = floor_div(in[3], Dim(block) * block);
  const Dims out = {in[0], in[1] * block, in[2] * block, depth};
  Value* y = order == DepthOrder::block_major
                 ? shuffle(b, image, {in[0], in[1], in[2], block, block, depth}, {0, 1, 3, 2, 4, 5}, out)
                 : shuffle(b, image, {in[0], in[1], in[2], depth, block, block}, {0, 1, 4, 2, 5, 3}, out);
  return from_channels_last(b, y, channels);
}

Value* space_to_depth(Builder& b, Value* x, std::int64_t block, Channels channels, DepthOrder order) {
  Value* image = image_of_blocks(b, x, block, channels);
  const Dims& in = image->shape;
  const Dim height = floor_div(in[1], Dim(block));
  const Dim width = floor_div(in[2], Dim(block));
  const Axes permutation = order == DepthOrder::block_major ? Axes{0, 1, 3, 2, 4, 5} : Axes{0, 1, 3, 5, 2, 4};
  Value* y = shuffle(b, image, {in[0], height, block, width, block, in[3]}, permutation,
                     {in[0], height, width, in[3] * block * block});
  return from_channels_last(b, y, channels);
}

Value* space_to_batch(Builder& b, Value* x, const std::vector<std::int64_t>& blocks, const Dims& margins) {
  check_blocks(x, blocks, margins);
  const int count = static_cast<int>(blocks.size());
  op::Pad pad{.before = Dims(x->rank()), .after = Dims(x->rank())};
  Dims parts = {
      x->shape[0]};  // [batch, (grid, block)..., the rest] becomes [block..., batch, grid..., the rest]
  Axes permutation(2 * count + 2);
  Dims shape = x->shape;
  for (int i = 0; i < count; ++i) {
    pad.before[i + 1] = margins[2 * i];
    pad.after[i + 1] = margins[2 * i + 1];
    shape[0] = shape[0] * blocks[i];
    shape[i + 1] = floor_div(x->shape[i + 1] + pad.before[i + 1] + pad.after[i + 1], Dim(blocks[i]));
    parts.insert(parts.end(), {shape[i + 1], blocks[i]});
    permutation[i] = 2 * i + 2;
    permutation[count + 1 + i] = 2 * i + 1;
  }
  parts.push_back(product_from(x->shape, count + 1));
  permutation.back() = 2 * count + 1;
  Value* padded = b.emit(std::move(pad), {x, b.scalar(0, x->dtype)});
  return shuffle(b, padded, std::move(parts), std::move(permutation), std::move(shape));
}

Value* batch_to_space(Builder& b, Value* x, const std::vector<std::int64_t>& blocks, const Dims& margins) {
  check_blocks(x, blocks, margins);
  if (Value* dilated = as_dilated_convolution(b, x, blocks, margins)) {
    return dilated;
  }
  const int count = static_cast<int>(blocks.size());
  Dims shape = x->shape;
  shape[0] = floor_div(shape[0], product(to_dims(blocks)));
  Dims parts = joined(to_dims(blocks), Dims(shape.begin(), shape.begin() + count + 1));
  parts.push_back(product_from(x->shape, count + 1));
  Axes permutation = {count};  // the inverse of space_to_batch's
  op::Slice crop{.starts = Dims(x->rank()), .sizes = shape, .steps = std::vector<std::int64_t>(x->rank(), 1)};
  for (int i = 0; i < count; ++i) {
    permutation.insert(permutation.end(), {count + 1 + i, i});
    shape[i + 1] = shape[i + 1] * blocks[i];
    crop.starts[i + 1] = margins[2 * i];
    crop.sizes[i + 1] = shape[i + 1] - margins[2 * i] - margins[2 * i + 1];
  }
  permutation.push_back(2 * count + 1);
  return b.emit(std::move(crop), {shuffle(b, x, std::move(parts), std::move(permutation), std::move(shape))});
}

Value* iota(Builder& b, const Dim& count, int trailing_axes) {
  return b.reshape(b.emit(op::Iota{count}, {}), joined({count}, Dims(trailing_axes, 1)));
}

Value* range(Builder& b, Value* start, Value* limit, Value* step) {
  start = b.reshape(start, {});
  step = b.reshape(step, {});
  const Dim count = max(count_steps(b, start, b.reshape(limit, {}), step), Dim(0));
  return b.add(b.multiply(b.cast(iota(b, count), start->dtype), step), start);
}

Value* one_hot(Builder& b, Value* indices, const Dim& depth, Value* on, Value* off, std::int64_t axis) {
  const int new_axis = normalize_axis(axis, indices->rank() + 1);
  Value* wanted = b.unsqueeze(b.cast(indices, DType::i64), {new_axis});
  return b.select(b.apply(Function::equal, wanted, iota(b, depth, indices->rank() - new_axis)), on, off);
}

Value* gather_batched(Builder& b, Value* x, Value* indices, std::int64_t axis, std::int64_t batch_axes) {
  const int along = normalize_axis(axis, x->rank());
  const std::int64_t shared = batch_axes < 0 ? batch_axes + indices->rank() : batch_axes;
  require(shared >= 0 && shared <= std::min(along, indices->rank()), "{} batch axes do not fit axis {} of {}",
          batch_axes, axis, to_string(x->shape));
  if (shared == 0) {
    return b.gather(x, indices, along);
  }
  Value* slices = b.emit(op::GatherND{static_cast<int>(shared)},
                         {b.move_axis(x, along, shared), b.unsqueeze(indices, {-1})});
  // The indices' own axes now come before those that lay between the batch and the gathered axis.
  Axes permutation(slices->rank());
  std::iota(permutation.begin(), permutation.end(), 0);
  const auto skipped = permutation.begin() + indices->rank();
  std::rotate(permutation.begin() + shared, skipped, skipped + (along - shared));
  return b.transpose(slices, std::move(permutation));
}

Value* band_mask(Builder& b, const Dim& rows, const Dim& columns, Value* lowest, Value* highest) {
  Value* row = iota(b, rows, 1);
  Value* column = iota(b, columns);
  std::vector<Value*> conditions;
  if (lowest != nullptr) {
    conditions.push_back(b.apply(Function::less_equal, b.add(row, b.cast(lowest, DType::i64)), column));
  }
  if (highest != nullptr) {
    conditions.push_back(b.apply(Function::less_equal, column, b.add(row, b.cast(highest, DType::i64))));
  }
  return conditions.empty() ? b.filled(1, DType::boolean, {rows, columns})
                            : fold(b, Function::bit_and, conditions);
}

Value* keep_band(Builder& b, Value* x, Value* lowest, Value* highest) {
  return b.select(band_mask(b, size_at(x, -2), size_at(x, -1), lowest, highest), x, b.scalar(0, x->dtype));
}

}  // namespace strop::compose
