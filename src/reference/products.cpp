// Matrix products, and operators with a sliding window.

#include <algorithm>

#include "base/arithmetic.h"
#include "base/odometer.h"
#include "graph/permutation.h"
#include "reference/layout.h"
#include "reference/numbers.h"
#include "reference/operators.h"

namespace strop::reference {
namespace {

/// sums += x [depth] times a matrix [depth, sums.size()] whose rows are `stride` apart.
template <class T>
void add_product(std::span<Sum<T>> sums, const T* x, std::int64_t depth, const T* matrix,
                 std::int64_t stride) {
  for (std::int64_t k = 0; k < depth; ++k) {
    const Sum<T> factor = x[k];
    const T* row = matrix + k * stride;
    for (std::size_t n = 0; n < sums.size(); ++n) {
      sums[n] += factor * row[n];
    }
  }
}

template <class T>
Tensor multiply_matrices(const Tensor& a, const Tensor& b, const Shape& shape) {
  Tensor result(dtype_of<T>(), shape);
  const std::int64_t depth = a.shape().back();
  const std::int64_t width = shape.back();
  Shape operand_shape = shape;
  operand_shape.back() = depth;
  const Strides a_strides = strides_as(a, operand_shape);
  operand_shape.back() = width;
  operand_shape[shape.size() - 2] = depth;
  Strides b_strides = strides_as(b, operand_shape);
  b_strides[shape.size() - 2] = 0;

  std::vector<Sum<T>> sums(width);
  T* to = elements<T>(result);
  for (Odometer row({shape.begin(), shape.end() - 1}); !row.done(); row.next()) {
    std::ranges::fill(sums, 0);
    add_product<T>(sums, elements<T>(a) + row.offset(a_strides), depth,
                   elements<T>(b) + row.offset(b_strides), width);
    to = std::ranges::copy(sums, to).out;
  }
  return result;
}

/// A cell of a window that lies inside the input. Both are counted in row-major order.
struct WindowTap {
  std::int64_t pixel;
  std::int64_t cell;
};

/// Finds the input pixels that each output pixel is made from.
class SlidingWindow {
 public:
  SlidingWindow(const Window& window, const Shape& input_shape, bool transposed)
      : window_(window), input_shape_(input_shape), transposed_(transposed) {}

  /// For the output at [image, position...]. Valid until the next call.
  const std::vector<WindowTap>& taps(const Odometer& output) {
    taps_ = {{output[0], 0}};
    for (std::size_t axis = 0; axis < window_.size(); ++axis) {
      outer_.swap(taps_);
      taps_.clear();
      for (const WindowTap& outer : outer_) {
        extend(outer, window_[axis], input_shape_[axis + 1], output[axis + 1]);
      }
    }
    return taps_;
  }

 private:
  void extend(WindowTap outer, const WindowAxis& axis, std::int64_t size, std::int64_t position) {
    const std::int64_t pad = axis.pad_before.value();
    const auto add = [&](std::int64_t input, std::int64_t k) {
      taps_.push_back({outer.pixel * size + input, outer.cell * axis.size + k});
    };
    if (transposed_) {
      for (std::int64_t k = 0; k < axis.size; ++k) {
        const std::int64_t spread = position + pad - k * axis.dilation;
        if (spread >= 0 && spread % axis.stride == 0 && spread / axis.stride < size) {
          add(spread / axis.stride, k);
        }
      }
      return;
    }
    const std::int64_t start = position * axis.stride - pad;
    const std::int64_t end = std::min(axis.size, ceil_div(size - start, axis.dilation));
    for (std::int64_t k = std::max<std::int64_t>(0, ceil_div(-start, axis.dilation)); k < end; ++k) {
      add(start + k * axis.dilation, k);
    }
  }

  const Window& window_;
  const Shape& input_shape_;
  bool transposed_;
  std::vector<WindowTap> taps_;
  std::vector<WindowTap> outer_;
};

template <class T>
Tensor convolve(const Tensor& x, const Tensor& weights, const Shape& shape, SlidingWindow window,
                std::int64_t groups) {
  Tensor result(dtype_of<T>(), shape);
  const std::int64_t channels = x.shape().back();
  const std::int64_t outputs = shape.back();
  const std::int64_t depth = channels / groups;
  const std::int64_t width = outputs / groups;

  std::vector<Sum<T>> sums(outputs);
  T* to = elements<T>(result);
  for (Odometer at({shape.begin(), shape.end() - 1}); !at.done(); at.next()) {
    std::ranges::fill(sums, 0);
    for (const WindowTap& tap : window.taps(at)) {
      const T* pixel = elements<T>(x) + tap.pixel * channels;
      const T* matrix = elements<T>(weights) + tap.cell * depth * outputs;
      for (std::int64_t group = 0; group < groups; ++group) {
        add_product<T>(std::span(sums).subspan(group * width, width), pixel + group * depth, depth,
                       matrix + group * width, outputs);
      }
    }
    to = std::ranges::copy(sums, to).out;
  }
  return result;
}

/// Has `body` compute a sum of products from both inputs in their working type.
template <class Body>
Tensor with_factors(const Call& call, const Tensor& second, Body body) {
  if (call[0].size() == 0 || second.size() == 0) {
    return Tensor::zeros(call.dtype(), call.shape());
  }
  const DType working = working_dtype(call.dtype());
  const Tensor a = convert(call[0], working);
  const Tensor b = convert(second, working);
  return convert(with_working_type(working, [&](auto type) { return body(type, a, b); }), call.dtype());
}

Tensor convolution(const Call& call, const Window& window, std::int64_t groups, bool transposed) {
  return with_factors(call, call[1], [&]<class T>(T, const Tensor& x, const Tensor& weights) {
    return convolve<T>(x, weights, call.shape(), SlidingWindow(window, x.shape(), transposed), groups);
  });
}

/// An integer product, as the plain `product` of its centred operands in a type that holds their sums.
template <class Product>
Tensor centered_product(const Product& product, const Call& call, const Tensor& weight_zero_points) {
  const DType dtype = is_byte(call[0].dtype()) ? DType::i32 : DType::f32;
  const auto centered = [&](const Tensor& codes, const Tensor& zero_point) {
    const Tensor wide = convert(codes, dtype);
    const Tensors operands = {wide, convert(zero_point, dtype)};
    return codes.size() == 0
               ? wide
               : compute(op::Apply{Function::subtract}, {operands, {dtype, to_dims(codes.shape())}});
  };
  const Tensors factors = {centered(call[0], call[2]), centered(call[1], weight_zero_points)};
  return convert(compute(product, {factors, {dtype, call.output.shape}}), call.dtype());
}

template <class T>
Tensor pool(const op::Pool& op, const Call& call) {
  const Tensor x = convert(call[0], dtype_of<T>());
  const Shape shape = call.shape();
  const std::int64_t channels = shape.back();
  const auto reduction = op.pooling == op::Pooling::maximum ? op::Reduction::maximum : op::Reduction::sum;
  const auto start = identity<Sum<T>>(reduction, call.dtype());
  Dim window_cells = 1;
  for (const WindowAxis& axis : op.window) {
    window_cells = window_cells * axis.size;
  }

  const Tensor result(dtype_of<T>(), shape);
  T* to = elements<T>(result);
  SlidingWindow window(op.window, x.shape(), false);
  std::vector<Sum<T>> totals(channels);
  for (Odometer at({shape.begin(), shape.end() - 1}); !at.done(); at.next()) {
    std::ranges::fill(totals, start);
    const std::vector<WindowTap>& taps = window.taps(at);
    for (const WindowTap& tap : taps) {
      const T* pixel = elements<T>(x) + tap.pixel * channels;
      for (std::int64_t channel = 0; channel < channels; ++channel) {
        totals[channel] = accumulate<Sum<T>>(reduction, totals[channel], pixel[channel]);
      }
    }
    const std::int64_t cells = op.pooling == op::Pooling::average ? std::ssize(taps) : window_cells.value();
    const auto divisor = static_cast<Sum<T>>(op.pooling == op::Pooling::maximum || cells == 0 ? 1 : cells);
    to = std::ranges::transform(totals, to, [&](Sum<T> total) { return total / divisor; }).out;
  }
  return convert(result, call.dtype());
}

}  // namespace

Tensor compute(const op::MatMul& op, const Call& call) {
  const Tensor second = op.transpose_b ? transposed(call[1], matrix_transposition(call[1].rank())) : call[1];
  return with_factors(call, second, [&]<class T>(T, const Tensor& a, const Tensor& b) {
    return multiply_matrices<T>(a, b, call.shape());
  });
}

Tensor compute(const op::Conv& op, const Call& call) {
  return convolution(call, op.window, op.groups, false);
}

Tensor compute(const op::ConvTranspose& op, const Call& call) {
  return convolution(call, op.window, op.groups, true);
}

Tensor compute(const op::IntegerConv& op, const Call& call) {
  return centered_product(op::Conv{op.window, op.groups}, call, call[3]);
}

Tensor compute(const op::IntegerMatMul& op, const Call& call) {
  return centered_product(op::MatMul{op.transpose_b}, call,
                          op.transpose_b ? call[3].reshaped({call[3].size(), 1}) : call[3]);
}

Tensor compute(const op::Pool& op, const Call& call) {
  return with_working_type(call.dtype(), [&]<class T>(T) { return pool<T>(op, call); });
}

}  // namespace strop::reference
