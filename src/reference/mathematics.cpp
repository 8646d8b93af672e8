#include <algorithm>
#include <cmath>
#include <complex>
#include <numbers>

#include "reference/numbers.h"
#include "reference/operators.h"
#include "reference/random.h"

namespace strop::reference {
namespace {

using Complex = std::complex<double>;

std::int64_t smallest_factor(std::int64_t number) {
  for (std::int64_t factor = 2; factor * factor <= number; ++factor) {
    if (number % factor == 0) {
      return factor;
    }
  }
  return number;
}

/// Cooley and Tukey's transform of every `stride`-th element of a signal, whose roots of unity are `roots`.
void transform(const Complex* from, std::int64_t stride, const std::vector<Complex>& roots, Complex* to) {
  const std::int64_t length = std::ssize(roots) / stride;
  if (length == 1) {
    *to = *from;
    return;
  }
  const std::int64_t radix = smallest_factor(length);
  const std::int64_t part_length = length / radix;
  std::vector<Complex> parts(length);
  for (std::int64_t part = 0; part < radix; ++part) {
    transform(from + part * stride, stride * radix, roots, &parts[part * part_length]);
  }
  for (std::int64_t k = 0; k < length; ++k) {
    to[k] = 0;
    for (std::int64_t part = 0; part < radix; ++part) {
      to[k] += parts[part * part_length + k % part_length] * roots[part * k % length * stride];
    }
  }
}

/// By Gaussian elimination with partial pivoting, which overwrites the matrix.
double determinant(double* matrix, std::int64_t side) {
  const auto row = [&](std::int64_t index) { return matrix + index * side; };
  double result = 1;
  for (std::int64_t column = 0; column < side; ++column) {
    std::int64_t pivot = column;
    for (std::int64_t below = column + 1; below < side; ++below) {
      pivot = std::abs(row(below)[column]) > std::abs(row(pivot)[column]) ? below : pivot;
    }
    if (pivot != column) {
      std::swap_ranges(row(pivot), row(pivot + 1), row(column));
      result = -result;
    }
    if (row(column)[column] == 0) {
      return 0;
    }
    result *= row(column)[column];
    for (std::int64_t below = column + 1; below < side; ++below) {
      const double factor = row(below)[column] / row(column)[column];
      for (std::int64_t i = column; i < side; ++i) {
        row(below)[i] -= factor * row(column)[i];
      }
    }
  }
  return result;
}

/// Output number `index` of the SplitMix64 generator that starts from `state`.
std::uint64_t random_bits(std::uint64_t state, std::uint64_t index) {
  std::uint64_t bits = state + (index + 1) * 0x9E3779B97F4A7C15;
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
  return bits ^ (bits >> 31);
}

/// A number in [0, 1) from the lowest 24 bits.
float unit_float(std::uint64_t bits) {
  return static_cast<float>(bits & 0xFFFFFF) * 0x1p-24F;
}

}  // namespace

Tensor compute(const op::Dft& op, const Call& call) {
  const Tensor signals = convert(call[0], DType::f64);
  const std::int64_t length = signals.shape()[signals.rank() - 2];
  const double angle = (op.inverse ? 2 : -2) * std::numbers::pi / static_cast<double>(length);
  std::vector<Complex> roots(length);
  for (std::int64_t k = 0; k < length; ++k) {
    roots[k] = std::polar(1.0, angle * static_cast<double>(k));
  }

  const Tensor result(DType::f64, signals.shape());
  const auto* from = reinterpret_cast<const Complex*>(signals.data());
  auto* to = reinterpret_cast<Complex*>(result.data());
  for (std::int64_t start = 0; start < result.size() / 2; start += length) {
    transform(from + start, 1, roots, to + start);
  }
  for (double& part : result.values<double>()) {
    part /= op.inverse ? static_cast<double>(length) : 1;
  }
  return convert(result, call.dtype());
}

Tensor compute(const op::Determinant& /*op*/, const Call& call) {
  std::vector<double> matrices = to_vector<double>(call[0]);
  const std::int64_t side = call[0].shape().back();
  const Tensor result(DType::f64, call.shape());
  double* matrix = matrices.data();
  for (double& element : result.values<double>()) {
    element = determinant(matrix, side);
    matrix += side * side;
  }
  return convert(result, call.dtype());
}

void fill_random(const op::Random& random, const std::int64_t* key, std::int64_t first,
                 std::span<float> numbers) {
  const std::uint64_t state = random_bits(random_bits(random_bits(0, key[0]), key[1]), random.stream);
  // Each draw gives two numbers, which Box and Muller's transform can turn into two normal ones.
  for (std::size_t i = 0; i < numbers.size(); i += 2) {
    const std::uint64_t bits = random_bits(state, (first + i) / 2);
    std::complex pair(unit_float(bits), unit_float(bits >> 32));
    if (random.normal) {
      pair =
          std::polar(std::sqrt(-2 * std::log(1 - pair.real())), 2 * std::numbers::pi_v<float> * pair.imag());
    }
    numbers[i] = pair.real();
    if (i + 1 < numbers.size()) {
      numbers[i + 1] = pair.imag();
    }
  }
}

Tensor compute(const op::Random& op, const Call& call) {
  Tensor result(DType::f32, call.shape());
  fill_random(op, elements<std::int64_t>(call[0]), 0, result.values<float>());
  return result;
}

}  // namespace strop::reference
