#include "import/common/arithmetic.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "base/convert.h"
#include "base/error.h"
#include "base/limits.h"
#include "import/common/movement.h"

namespace strop::compose {

Value* relu(Builder& b, Value* x) {
  return b.apply(Function::maximum, x, 0.0);
}

Value* leaky_relu(Builder& b, Value* x, double slope) {
  return b.apply(Function::prelu, x, slope);
}

Value* thresholded_relu(Builder& b, Value* x, double threshold) {
  return b.select(b.apply(Function::less, threshold, x), x, b.scalar(0, x->dtype));
}

Value* elu(Builder& b, Value* x, double alpha) {
  Value* curve = b.subtract(b.apply(Function::exp, x), 1.0);
  return b.select(b.apply(Function::less, x, 0.0), alpha == 1 ? curve : b.multiply(curve, alpha), x);
}

Value* selu(Builder& b, Value* x, double alpha, double gamma) {
  return b.multiply(elu(b, x, alpha), gamma);
}

Value* softsign(Builder& b, Value* x) {
  return b.divide(x, b.add(b.apply(Function::abs, x), 1.0));
}

Value* hard_sigmoid(Builder& b, Value* x, double alpha, double beta) {
  return b.clamp(b.add(b.multiply(x, alpha), beta), 0, 1);
}

Value* square(Builder& b, Value* x) {
  return b.multiply(x, x);
}

Value* expm1(Builder& b, Value* x) {
  // tanh(x / 2) = (exp(x) - 1) / (exp(x) + 1), and neither factor suffers cancellation.
  Value* ratio = b.apply(Function::tanh, b.multiply(x, 0.5));
  return b.multiply(ratio, b.add(b.apply(Function::exp, x), 1.0));
}

Value* log1p(Builder& b, Value* x) {
  // Near zero, where 1 + x loses digits, log(1 + x) = 2 atanh(x / (2 + x)).
  Value* near_zero = b.multiply(b.apply(Function::atanh, b.divide(x, b.add(x, 2.0))), 2.0);
  Value* elsewhere = b.apply(Function::log, b.add(x, 1.0));
  return b.select(b.apply(Function::less, b.apply(Function::abs, x), 0.5), near_zero, elsewhere);
}

Value* floor_divide(Builder& b, Value* dividend, Value* divisor) {
  if (is_float(dividend->dtype)) {
    return b.apply(Function::floor, b.divide(dividend, divisor));
  }
  return b.divide(b.subtract(dividend, b.apply(Function::modulo, dividend, divisor)), divisor);
}

Value* fold(Builder& b, Function function, const std::vector<Value*>& operands) {
  require(!operands.empty(), "at least one input is needed");
  Value* result = operands.front();
  for (std::size_t i = 1; i < operands.size(); ++i) {
    result = b.apply(function, result, operands[i]);
  }
  return result;
}

Value* batch_norm(Builder& b, Value* x, Value* scale, Value* bias, Value* mean, Value* variance,
                  double epsilon, Channels channels) {
  const DType dtype = variance->dtype;
  Value* factor = b.divide(b.cast(scale, dtype), b.apply(Function::sqrt, b.add(variance, epsilon)));
  Value* offset = b.subtract(b.cast(bias, dtype), b.multiply(b.cast(mean, dtype), factor));
  const auto along_channels = [&](Value* vector) {
    return per_channel(b, b.cast(vector, x->dtype), x->rank(), channels);
  };
  Value* scaled = b.multiply(x, along_channels(factor));
  return b.add(scaled, along_channels(offset));
}

Value* local_response_norm(Builder& b, Value* x, const LocalResponse& response, Channels channels) {
  require(response.before >= 0 && response.after >= 0, "the window across channels has a negative size");
  Value* image = to_channels_last(b, x, channels);
  const std::int64_t depth = size_at(image, -1).value();
  const std::int64_t before = std::min(response.before, depth);
  const std::int64_t after = std::min(response.after, depth);

  require_part_count(before + after + 1);
  op::Pad pad{.before = Dims(image->rank()), .after = Dims(image->rank())};
  pad.before.back() = before;
  pad.after.back() = after;
  Value* squares = b.emit(std::move(pad), {square(b, image), b.scalar(0, x->dtype)});
  std::vector<Value*> neighbours;
  for (std::int64_t shift = 0; shift <= before + after; ++shift) {
    neighbours.push_back(b.slice(squares, -1, shift, depth));
  }
  Value* energy = b.add(b.multiply(fold(b, Function::add, neighbours), response.alpha), response.bias);
  return from_channels_last(b, b.multiply(image, b.apply(Function::power, energy, -response.beta)), channels);
}

Value* l2_normalize(Builder& b, Value* x, const std::vector<std::int64_t>& axes, double least_norm) {
  Value* norm = b.apply(Function::sqrt, b.reduce(op::Reduction::sum, square(b, x), axes, true));
  return b.divide(x, b.apply(Function::maximum, norm, least_norm));
}

Value* log_sum_exp(Builder& b, Value* x, const std::vector<std::int64_t>& axes, bool keep_axes) {
  Value* largest = b.reduce(op::Reduction::maximum, x, axes, true);
  Value* is_finite =
      b.apply(Function::less, b.apply(Function::abs, largest), std::numeric_limits<double>::infinity());
  Value* shift = b.select(is_finite, largest, b.scalar(0, x->dtype));
  Value* sum = b.reduce(op::Reduction::sum, b.apply(Function::exp, b.subtract(x, shift)), axes, true);
  Value* result = b.add(b.apply(Function::log, sum), shift);
  return keep_axes ? result : b.squeeze(result, axes);
}

Value* make_complex(Builder& b, Value* real, Value* imaginary) {
  if (imaginary == nullptr) {
    return fit(b, b.unsqueeze(real, {-1}), -1, 2);
  }
  return stack(b, {b.expand(real, imaginary->shape), b.expand(imaginary, real->shape)}, -1);
}

Value* real_part(Builder& b, Value* z) {
  return take(b, z, -1, 0);
}

Value* imaginary_part(Builder& b, Value* z) {
  return take(b, z, -1, 1);
}

Value* complex_abs(Builder& b, Value* z) {
  Value* real_squared = square(b, real_part(b, z));
  return b.apply(Function::sqrt, b.add(real_squared, square(b, imaginary_part(b, z))));
}

Value* fft(Builder& b, Value* z, std::int64_t axis, const Dim& length, bool inverse) {
  const int along = normalize_axis(axis, z->rank() - 1);
  Value* signal = b.move_axis(fit(b, z, along, length), along, -2);
  return b.move_axis(b.emit(op::Dft{inverse}, {signal}), -2, along);
}

Value* real_fft(Builder& b, Value* x, const Dim& length) {
  Value* spectrum = fft(b, make_complex(b, x, nullptr), -1, length, false);
  return b.slice(spectrum, -2, 0, floor_div(length, Dim(2)) + 1);
}

Value* inverse_real_fft(Builder& b, Value* z, const Dim& length) {
  const Dim bins = floor_div(length, Dim(2)) + 1;
  Value* lower = fit(b, z, -2, bins);
  Value* conjugate = b.constant(convert(Tensor::of<float>({2}, {1, -1}), z->dtype));
  Value* upper = b.multiply(b.slice(lower, -2, length - bins, length - bins, -1), conjugate);
  return real_part(b, fft(b, b.concat({lower, upper}, -2), -1, length, true));
}

}  // namespace strop::compose
