// Complex numbers, Fourier transforms, and the audio front end of speech models.

#include <bit>
#include <cmath>
#include <numbers>

#include "import/common/arithmetic.h"
#include "import/common/movement.h"
#include "import/tensorflow/call.h"
#include "import/tensorflow/parts.h"

namespace strop::tensorflow {
namespace {

Outputs complex_output(Value* pairs) {
  return Operands{Complex{pairs}};
}

template <Value* (*function)(Builder&, Value*)>
Outputs real_of_complex(Call& call) {
  return function(call.builder(), as_pairs(call.operand(0)));
}

Value* phase(Builder& b, Value* z) {
  return b.apply(Function::atan2, compose::imaginary_part(b, z), compose::real_part(b, z));
}

Outputs complex_of_parts(Call& call) {
  Builder& b = call.builder();
  const Dims shape = broadcast(call.input(0)->shape, call.input(1)->shape);
  return complex_output(
      compose::make_complex(b, b.expand(call.input(0), shape), b.expand(call.input(1), shape)));
}

template <bool inverse>
Outputs complex_transform(Call& call) {
  Value* z = as_pairs(call.operand(0));
  return complex_output(compose::fft(call.builder(), z, z->rank() - 2, compose::size_at(z, -2), inverse));
}

Outputs real_transform(Call& call) {
  return complex_output(compose::real_fft(call.builder(), call.input(0), call.size(1)));
}

Outputs inverse_real_transform(Call& call) {
  return compose::inverse_real_fft(call.builder(), as_pairs(call.operand(0)), call.size(1));
}

/// An attribute that sizes a table, which is built now.
std::int64_t table_size(Call& call, std::string_view name, std::optional<std::int64_t> fallback) {
  constexpr std::int64_t kLargest = 1 << 20;
  const std::int64_t size = call.integer(name, fallback);
  require(size >= 1 && size <= kLargest, "{} is {}; Strop takes 1 to {}", name, size, kLargest);
  return size;
}

/// A float32 matrix of `entry(row, column)`.
template <class Entry>
Value* tabulate(Builder& b, std::int64_t rows, std::int64_t columns, const Entry& entry) {
  constexpr std::int64_t kLargestTable = 1 << 24;
  require(element_count({rows, columns}) <= kLargestTable, "a table of {} x {} is too large", rows, columns);
  const Tensor table(DType::f32, {rows, columns});
  const std::span<float> values = table.values<float>();
  for (std::int64_t i = 0; i < table.size(); ++i) {
    const std::int64_t row = i / columns;
    values[i] = static_cast<float>(entry(static_cast<double>(row), static_cast<double>(i % columns)));
  }
  return b.constant(table);
}

/// [samples, channels] -> [channels, frames, bins], under a Hann window padded to a power of two.
Outputs spectrogram(Call& call) {
  Builder& b = call.builder();
  const WindowAxis window = {.size = table_size(call, "window_size", std::nullopt),
                             .stride = table_size(call, "stride", std::nullopt)};
  Value* sound = b.transpose(call.input(0), {1, 0});
  const Dim count = max(floor_div(sound->shape[1] - window.size, Dim(window.stride)) + 1, 0);
  Value* frames = b.gather(sound, window_cells(b, count, window), 1);
  Value* hann = tabulate(b, 1, window.size, [&](double /*row*/, double i) {
    return 0.5 - 0.5 * std::cos(2 * std::numbers::pi * i / static_cast<double>(window.size));
  });
  const auto length = static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(window.size)));
  Value* spectrum = compose::real_fft(b, b.multiply(frames, hann), length);
  Value* power = b.reduce(op::Reduction::sum, compose::square(b, spectrum), {-1}, false);
  return call.flag("magnitude_squared") ? power : b.apply(Function::sqrt, power);
}

double to_mel(double hertz) {
  return 1127 * std::log1p(hertz / 700);
}

/// [bins, bands]: triangles evenly spaced in mels. The bins nearest the lower limit are left out.
Value* mel_filters(Call& call, std::int64_t bins, std::int64_t bands) {
  const double lower = call.number("lower_frequency_limit", 20);
  const double upper = call.number("upper_frequency_limit", 4000);
  const auto rate = static_cast<double>(call.constant(1, "the sample rate"));
  require(bins >= 2 && rate > 0 && lower >= 0 && upper > lower,
          "the frequencies leave no room for the filters");
  const double hertz_per_bin = rate / 2 / static_cast<double>(bins - 1);
  const double spacing = (to_mel(upper) - to_mel(lower)) / static_cast<double>(bands + 1);
  const double first_bin = std::floor(1.5 + lower / hertz_per_bin);
  return tabulate(call.builder(), bins, bands, [&](double bin, double band) {
    const double position = (to_mel(bin * hertz_per_bin) - to_mel(lower)) / spacing;
    return bin < first_bin ? 0 : std::max(0.0, 1 - std::abs(position - (band + 1)));
  });
}

/// Mel-frequency cepstral coefficients of a power spectrogram.
Outputs mfcc(Call& call) {
  constexpr double kLeastEnergy = 1e-12;
  Builder& b = call.builder();
  const std::int64_t bands = table_size(call, "filterbank_channel_count", 40);
  Value* filters = mel_filters(call, compose::size_at(call.input(0), -1).value(), bands);
  Value* energies = b.matmul(b.apply(Function::sqrt, call.input(0)), filters);
  Value* cosines =
      tabulate(b, bands, table_size(call, "dct_coefficient_count", 13), [&](double band, double order) {
        const auto count = static_cast<double>(bands);
        return std::sqrt(2 / count) * std::cos(std::numbers::pi * order * (band + 0.5) / count);
      });
  return b.matmul(b.apply(Function::log, b.apply(Function::maximum, energies, kLeastEnergy)), cosines);
}

}  // namespace

std::vector<Operation> signal_operations() {
  return {
      {"Angle", real_of_complex<phase>},
      {"AudioSpectrogram", spectrogram},
      {"Complex", complex_of_parts},
      {"ComplexAbs", real_of_complex<compose::complex_abs>},
      {"FFT", complex_transform<false>},
      {"IFFT", complex_transform<true>},
      {"IRFFT", inverse_real_transform},
      {"Imag", real_of_complex<compose::imaginary_part>},
      {"Mfcc", mfcc},
      {"RFFT", real_transform},
      {"Real", real_of_complex<compose::real_part>},
  };
}

}  // namespace strop::tensorflow
