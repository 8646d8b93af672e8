// Fourier transforms, window functions and the mel scale.

#include <algorithm>
#include <cmath>
#include <numbers>

#include "import/common/arithmetic.h"
#include "import/common/movement.h"
#include "import/onnx/operators.h"

namespace strop::onnx {
namespace {

/// A signal's last axis holds a real number, or a complex one's two parts.
Value* as_complex(Builder& b, Value* signal) {
  return compose::fit(b, signal, -1, 2);
}

Value* transform(Builder& b, Value* signal, int axis, const Dim& length, bool one_sided) {
  Value* spectrum = compose::fft(b, as_complex(b, signal), axis, length, false);
  return one_sided ? b.slice(spectrum, axis, 0, floor_div(length, Dim(2)) + 1) : spectrum;
}

Operands dft(Builder& b, Call& call) {
  Value* x = call.input(0);
  Value* given_axis = call.optional_input(2);
  const std::int64_t usual_axis = call.opset() < 20 ? call.integer("axis", 1) : -2;
  const int axis =
      normalize_axis(given_axis != nullptr ? integer_of(b, given_axis, "axis") : usual_axis, x->rank());
  require(axis < x->rank() - 1, "the last axis holds the parts of a number, and cannot be transformed");
  const bool inverse = call.flag("inverse");
  const bool one_sided = call.flag("onesided");
  Value* given_length = call.optional_input(1);
  const Dim usual_length = inverse && one_sided ? (x->shape[axis] - 1) * 2 : x->shape[axis];
  const Dim length = given_length != nullptr ? dim_of(b, given_length) : usual_length;
  if (!inverse) {
    return {transform(b, x, axis, length, one_sided)};
  }
  if (!one_sided) {
    return {compose::fft(b, as_complex(b, x), axis, length, true)};
  }
  Value* signal = compose::inverse_real_fft(b, b.move_axis(as_complex(b, x), axis, -2), length);
  return {b.unsqueeze(b.move_axis(signal, -1, axis), {-1})};
}

Operands stft(Builder& b, Call& call) {
  // PyTorch exports a real signal without its last axis.
  Value* signal = call.input(0)->rank() == 2 ? b.unsqueeze(call.input(0), {2}) : call.input(0);
  require_rank(signal, 3, "the signal");
  Value* window = call.optional_input(2);
  Value* given_length = call.optional_input(3);
  const Dim usual_length = window != nullptr ? compose::size_at(window, 0) : signal->shape[1];
  const Dim length = given_length != nullptr ? dim_of(b, given_length) : usual_length;
  const std::int64_t step = integer_of(b, call.input(1), "frame_step");
  require(step > 0, "frame_step cannot be {}", step);

  const Dim count = floor_div(signal->shape[1] - length, Dim(step)) + 1;
  Value* starts = b.multiply(compose::iota(b, count, 1), b.from_dim(step));
  Value* frames = b.gather(signal, b.add(starts, compose::iota(b, length)), 1);
  if (window != nullptr) {
    frames = b.multiply(frames, b.unsqueeze(window, {1}));
  }
  return {transform(b, frames, 2, length, call.flag("onesided", true))};
}

/// The sum over k of `weights[k] * cos(k * angle)`, where the angle makes one turn.
Operands cosine_window(Builder& b, Call& call, const std::vector<double>& weights) {
  const Dim size = dim_of(b, call.input(0));
  Value* period = b.from_dim(call.flag("periodic", true) ? size : size - 1, DType::f64);
  Value* angles =
      b.divide(b.multiply(b.cast(compose::iota(b, size), DType::f64), 2 * std::numbers::pi), period);
  Value* window = b.scalar(weights[0], DType::f64);
  for (std::size_t k = 1; k < weights.size(); ++k) {
    Value* harmonic = b.apply(Function::cos, b.multiply(angles, static_cast<double>(k)));
    window = b.add(window, b.multiply(harmonic, weights[k]));
  }
  return {b.cast(window, call.dtype("output_datatype", DType::f32))};
}

Operands hann_window(Builder& b, Call& call) {
  return cosine_window(b, call, {0.5, -0.5});
}

Operands hamming_window(Builder& b, Call& call) {
  if (call.opset() < 29) {
    return cosine_window(b, call, {25.0 / 46, -21.0 / 46});
  }
  return cosine_window(b, call, {call.real("alpha", 0.54F), -call.real("beta", 0.46F)});
}

Operands blackman_window(Builder& b, Call& call) {
  return cosine_window(b, call, {0.42, -0.5, 0.08});
}

/// Each band is a triangle that rises from the bin of the band before, and falls to that of the band after.
Operands mel_weight_matrix(Builder& b, Call& call) {
  const std::int64_t bands = integer_of(b, call.input(0), "num_mel_bins");
  const std::int64_t length = integer_of(b, call.input(1), "dft_length");
  const double rate = real_of(b, call.input(2), "sample_rate");
  // Mels are proportional to this, and only their even spacing matters.
  constexpr double kCornerHertz = 700;
  const double lowest = std::log1p(real_of(b, call.input(3), "lower_edge_hertz") / kCornerHertz);
  const double highest = std::log1p(real_of(b, call.input(4), "upper_edge_hertz") / kCornerHertz);

  const auto reals = [&](const Dim& count, int trailing) {
    return b.cast(compose::iota(b, count, trailing), DType::f64);
  };
  const double spacing = (highest - lowest) / (static_cast<double>(bands) + 2);
  Value* mels = b.add(b.multiply(reals(Dim(bands) + 2, 0), spacing), lowest);
  Value* hertz = b.multiply(compose::expm1(b, mels), kCornerHertz);
  Value* corners = b.apply(Function::floor, b.multiply(hertz, (static_cast<double>(length) + 1) / rate));

  Value* peaks = b.slice(corners, 0, 1, bands);
  Value* distance = b.subtract(reals(length / 2 + 1, 1), peaks);
  Value* feet = b.select(b.apply(Function::less, distance, 0.0), b.slice(corners, 0, 0, bands),
                         b.slice(corners, 0, 2, bands));
  Value* width = b.apply(Function::maximum, b.apply(Function::abs, b.subtract(feet, peaks)), 1.0);
  Value* weights = compose::relu(b, b.subtract(1.0, b.divide(b.apply(Function::abs, distance), width)));
  return {b.cast(weights, call.dtype("output_datatype", DType::f32))};
}

constexpr Operator kSignalOperators[] = {
    {"BlackmanWindow", blackman_window},    {"DFT", dft},
    {"HammingWindow", hamming_window},      {"HannWindow", hann_window},
    {"MelWeightMatrix", mel_weight_matrix}, {"STFT", stft},
};

}  // namespace

OperatorTable signal_operators() {
  return kSignalOperators;
}

}  // namespace strop::onnx
