#pragma once

// Activations, normalisations and other mathematics, composed of the graph's operators. Axes may count from
// the end.

#include <cstdint>
#include <string_view>
#include <vector>

#include "graph/builder.h"
#include "import/common/windows.h"

namespace strop::compose {

// Activations --------------------------------------------------------------------------------------------

Value* relu(Builder& b, Value* x);

/// x < 0 ? slope * x : x
Value* leaky_relu(Builder& b, Value* x, double slope);

/// x > threshold ? x : 0
Value* thresholded_relu(Builder& b, Value* x, double threshold);

/// x < 0 ? alpha * (exp(x) - 1) : x
Value* elu(Builder& b, Value* x, double alpha = 1);

/// gamma * elu(x, alpha)
Value* selu(Builder& b, Value* x, double alpha = 1.6732632423543772, double gamma = 1.0507009873554805);

/// x / (1 + |x|)
Value* softsign(Builder& b, Value* x);

/// clamp(alpha * x + beta, 0, 1)
Value* hard_sigmoid(Builder& b, Value* x, double alpha, double beta);

// Element-wise -------------------------------------------------------------------------------------------

Value* square(Builder& b, Value* x);

/// exp(x) - 1 and log(1 + x), accurate near zero.
Value* expm1(Builder& b, Value* x);
Value* log1p(Builder& b, Value* x);

/// The quotient rounded towards minus infinity, for floats and integers.
Value* floor_divide(Builder& b, Value* dividend, Value* divisor);

/// `operands` combined from left to right. There must be at least one.
Value* fold(Builder& b, Function function, const std::vector<Value*>& operands);

// Normalisations -----------------------------------------------------------------------------------------

/// (x - mean) / sqrt(variance + epsilon) * scale + bias, as one multiplication and one addition. The
/// parameters are vectors along the channels.
Value* batch_norm(Builder& b, Value* x, Value* scale, Value* bias, Value* mean, Value* variance,
                  double epsilon, Channels channels);

/// x / (bias + alpha * s) ^ beta, where s sums the squares of a channel, of `before` channels below it, and
/// of `after` above.
struct LocalResponse {
  std::int64_t before = 0;
  std::int64_t after = 0;
  double bias = 1;
  double alpha = 1;
  double beta = 0.5;
};
Value* local_response_norm(Builder& b, Value* x, const LocalResponse& response, Channels channels);

/// x / max(sqrt(sum(x * x)), least_norm), with the sum over `axes`.
Value* l2_normalize(Builder& b, Value* x, const std::vector<std::int64_t>& axes, double least_norm);

// Reductions, products and transforms --------------------------------------------------------------------

/// log(sum(exp(x))), without overflow.
Value* log_sum_exp(Builder& b, Value* x, const std::vector<std::int64_t>& axes, bool keep_axes);

/// NumPy's einsum: ellipses, repeated labels, implicit outputs and any number of operands.
Value* einsum(Builder& b, std::string_view equation, const std::vector<Value*>& operands);

// A complex tensor is a real one with a last axis of size 2.

/// [...] and [...] -> [..., 2]. A null imaginary part is zero.
Value* make_complex(Builder& b, Value* real, Value* imaginary);
Value* real_part(Builder& b, Value* z);
Value* imaginary_part(Builder& b, Value* z);
Value* complex_abs(Builder& b, Value* z);

/// The Fourier transform of z along `axis`, which counts the axes before the last. z is first cropped or
/// zero-padded to `length`.
Value* fft(Builder& b, Value* z, std::int64_t axis, const Dim& length, bool inverse);

/// [..., n] -> [..., length / 2 + 1, 2]. x is first cropped or zero-padded to `length`.
Value* real_fft(Builder& b, Value* x, const Dim& length);

/// [..., bins, 2] -> [..., length]. z is first cropped or zero-padded to `length / 2 + 1` bins.
Value* inverse_real_fft(Builder& b, Value* z, const Dim& length);

}  // namespace strop::compose
