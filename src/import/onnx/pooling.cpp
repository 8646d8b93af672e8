// Pooling, local and global, and its inverse.

#include <limits>
#include <utility>

#include "import/common/movement.h"
#include "import/onnx/layers.h"
#include "import/onnx/operators.h"

namespace strop::onnx {
namespace {

compose::WindowSpec pool_window(Call& call) {
  compose::WindowSpec spec = window_spec(call);
  require(!spec.sizes.empty(), "attribute 'kernel_shape' is missing");
  spec.ceil_mode = call.flag("ceil_mode");
  const bool is_counted = call.opset() < 19 && !spec.ceil_mode;
  spec.overhang = is_counted ? compose::Overhang::kept_as_padding : compose::Overhang::kept;
  return spec;
}

/// For each of `maxima`, the row-major position within its plane of the first cell of its window to reach it.
Value* find_maxima(Builder& b, Value* x, Value* maxima, const Window& window) {
  const int rank = static_cast<int>(window.size());
  Value* cells = x;  // becomes [batch, channels, (position, tap)...]
  Value* places = b.from_dim(0);
  Value* excluded = b.scalar(0, DType::boolean);
  Integers tap_axes;
  for (int i = 0; i < rank; ++i) {
    const WindowAxis& axis = window[i];
    Value* size = b.from_dim(x->shape[2 + i]);
    Value* starts = b.multiply(compose::iota(b, maxima->shape[2 + i], 1), b.from_dim(axis.stride));
    Value* taps = b.multiply(compose::iota(b, axis.size), b.from_dim(axis.dilation));
    Value* along = b.subtract(b.add(starts, taps), b.from_dim(axis.pad_before));
    Value* inside = b.apply(Function::modulo, along, size);
    cells = b.gather(cells, inside, 2 + 2 * i);
    places = b.add(b.multiply(b.unsqueeze(places, {-2, -1}), size), inside);
    Value* in_padding = b.apply(Function::bit_not, b.apply(Function::equal, along, inside));
    excluded = b.apply(Function::bit_or, b.unsqueeze(excluded, {-2, -1}), in_padding);
    tap_axes.push_back(3 + 2 * i);
  }
  excluded =
      b.apply(Function::bit_or, excluded, b.apply(Function::less, cells, b.unsqueeze(maxima, tap_axes)));
  Value* last = b.from_dim(std::numeric_limits<std::int64_t>::max());
  return b.reduce(op::Reduction::minimum, b.select(excluded, last, places), tap_axes, false);
}

Operands max_pool(Builder& b, Call& call) {
  Value* x = call.input(0);
  const compose::WindowSpec spec = pool_window(call);
  const bool column_major = call.flag("storage_order");
  Value* y = compose::pool(b, x, op::Pooling::maximum, spec, compose::Channels::first);
  if (!call.wants_output(1)) {
    return {y};
  }

  const Dims sizes = compose::spatial_sizes(x, compose::Channels::first);
  const int rank = static_cast<int>(sizes.size());
  Value* places = find_maxima(b, x, y, compose::make_window(spec, sizes));
  if (column_major) {
    Value* rest = std::exchange(places, b.from_dim(0));
    for (int i = rank - 1; i >= 0; --i) {
      Value* size = b.from_dim(sizes[i]);
      places = b.add(b.multiply(places, size), b.apply(Function::modulo, rest, size));
      rest = b.divide(rest, size);
    }
  }
  Value* first_planes = b.multiply(compose::iota(b, x->shape[0], rank + 1), b.from_dim(x->shape[1]));
  Value* planes = b.add(first_planes, compose::iota(b, x->shape[1], rank));
  return {y, b.add(places, b.multiply(planes, b.from_dim(product(sizes))))};
}

Operands max_unpool(Builder& b, Call& call) {
  Value* x = call.input(0);
  compose::WindowSpec spec = pool_window(call);
  spec.overhang = compose::Overhang::dropped;
  const Window window = compose::make_window(spec, compose::spatial_sizes(x, compose::Channels::first));
  Dims shape = x->shape;
  for (std::size_t i = 0; i < window.size(); ++i) {
    const WindowAxis& axis = window[i];
    shape[2 + i] = (shape[2 + i] - 1) * axis.stride + axis.size - axis.pad_before - axis.pad_after;
  }
  if (Value* given = call.optional_input(2)) {
    shape = b.dims_of(given);
  }
  const Dims flat = {product(x->shape)};
  Value* placed = b.emit(op::ScatterElements{}, {b.filled(0, x->dtype, {product(shape)}),
                                                 b.reshape(call.input(1), flat), b.reshape(x, flat)});
  return {b.reshape(placed, shape)};
}

Operands average_pool(Builder& b, Call& call) {
  return {average_pool_layer(b, call, call.input(0), compose::Channels::first)};
}

/// The p-norm, given the way to sum powers.
template <class Sum>
Operands norm_pool(Builder& b, Call& call, Sum sum) {
  Value* x = at_least_single(b, call.input(0));
  const double p = call.opset() < 2 ? call.real("p", 2) : static_cast<double>(call.positive("p", 2));
  Value* total = sum(b.apply(Function::power, b.apply(Function::abs, x), p));
  return {b.cast(b.apply(Function::power, total, 1 / p), call.input(0)->dtype)};
}

Operands lp_pool(Builder& b, Call& call) {
  return norm_pool(b, call, [&](Value* powers) {
    const Window window =
        compose::make_window(pool_window(call), compose::spatial_sizes(powers, compose::Channels::first));
    Value* means = b.emit(op::Pool{op::Pooling::padded_average, window}, {b.move_axis(powers, 1, -1)});
    Value* cells = b.from_dim(product(to_dims(call.integers("kernel_shape"))), powers->dtype);
    return b.move_axis(b.multiply(means, cells), -1, 1);
  });
}

Value* pool_globally(Builder& b, op::Reduction reduction, Value* x) {
  Value* image = b.move_axis(x, 1, -1);
  return b.move_axis(b.reduce(reduction, image, axes_between(1, x->rank() - 1), true), -1, 1);
}

template <op::Reduction reduction>
Operands global_pool(Builder& b, Call& call) {
  return {pool_globally(b, reduction, call.input(0))};
}

Operands global_lp_pool(Builder& b, Call& call) {
  return norm_pool(b, call, [&](Value* powers) { return pool_globally(b, op::Reduction::sum, powers); });
}

constexpr Operator kPoolingOperators[] = {
    {"AveragePool", average_pool},
    {"GlobalAveragePool", global_pool<op::Reduction::mean>},
    {"GlobalLpPool", global_lp_pool},
    {"GlobalMaxPool", global_pool<op::Reduction::maximum>},
    {"LpPool", lp_pool},
    {"MaxPool", max_pool},
    {"MaxUnpool", max_unpool},
};

}  // namespace

Value* average_pool_layer(Builder& b, Call& call, Value* x, compose::Channels channels) {
  const op::Pooling pooling =
      call.flag("count_include_pad") ? op::Pooling::padded_average : op::Pooling::average;
  return compose::pool(b, x, pooling, pool_window(call), channels);
}

OperatorTable pooling_operators() {
  return kPoolingOperators;
}

}  // namespace strop::onnx
