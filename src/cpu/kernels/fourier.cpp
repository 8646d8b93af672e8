#include "cpu/kernels/fourier.h"

#include "cpu/kernels/simd.h"

namespace strop::cpu::HWY_NAMESPACE {
namespace {

struct Complex {
  Vector real;
  Vector imaginary;

  HWY_INLINE Complex operator+(Complex b) const { return {real + b.real, imaginary + b.imaginary}; }
  HWY_INLINE Complex operator-(Complex b) const { return {real - b.real, imaginary - b.imaginary}; }

  HWY_INLINE Complex operator*(Complex b) const {
    return {hn::NegMulAdd(imaginary, b.imaginary, real * b.real),
            hn::MulAdd(imaginary, b.real, real * b.imaginary)};
  }

  HWY_INLINE Complex times_i() const { return {hn::Neg(imaginary), real}; }
};

/// One vector of the width, at one position along the length.
template <class Lanes>
struct Butterfly {
  const FourierStage& stage;
  std::int64_t position;
  std::int64_t offset;
  Lanes lanes;

  HWY_INLINE Complex root(std::int64_t k) const {
    const float* pair = stage.roots + k * stage.root_stride;
    return {splat(pair[0]), splat(pair[1])};
  }

  HWY_INLINE Complex input(std::int64_t j) const {
    const std::int64_t at = (j * stage.length + position) * stage.width + offset;
    return {lanes.load(stage.x.real + at), lanes.load(stage.x.imaginary + at)};
  }

  HWY_INLINE void give(std::int64_t k, Complex sum) const {
    const Complex turned = k == 0 ? sum : sum * root(position * k);
    const std::int64_t at = (position * stage.radix + k) * stage.width + offset;
    lanes.store(turned.real, stage.y.real + at);
    lanes.store(turned.imaginary, stage.y.imaginary + at);
  }
};

constexpr auto kRadixFour = [](const auto& at) {
  const Complex even_sum = at.input(0) + at.input(2);
  const Complex even_difference = at.input(0) - at.input(2);
  const Complex odd_sum = at.input(1) + at.input(3);
  const Complex odd_difference = (at.input(1) - at.input(3)).times_i();
  at.give(0, even_sum + odd_sum);
  at.give(1, even_difference - odd_difference);
  at.give(2, even_sum - odd_sum);
  at.give(3, even_difference + odd_difference);
};

constexpr auto kAnyRadix = [](const auto& at) {
  const std::int64_t radix = at.stage.radix;
  for (std::int64_t k = 0; k < radix; ++k) {
    Complex sum = at.input(0);
    std::int64_t turn = 0;  // j * k, modulo the radix
    for (std::int64_t j = 1; j < radix; ++j) {
      turn += turn + k < radix ? k : k - radix;
      sum = sum + at.input(j) * at.root(turn * at.stage.length);
    }
    at.give(k, sum);
  }
};

template <class Transform>
HWY_FLATTEN void run_butterflies(const FourierStage stage, Transform transform) {
  for (std::int64_t position = 0; position < stage.length; ++position) {
    for_each_vector(stage.width, [&]<class Lanes>(std::int64_t offset, Lanes lanes) {
      transform(Butterfly<Lanes>{stage, position, offset, lanes});
    });
  }
}

void run_fourier_stage(const FourierStage& stage) {
  if (stage.radix == 4) {
    run_butterflies(stage, kRadixFour);
  } else {
    run_butterflies(stage, kAnyRadix);
  }
}

constexpr FourierKernels kFourierKernels = {run_fourier_stage};

}  // namespace
}  // namespace strop::cpu::HWY_NAMESPACE

namespace strop::cpu {

template <Isa>
const FourierKernels& FourierKernels::table() {
  return HWY_NAMESPACE::kFourierKernels;
}
template const FourierKernels& FourierKernels::table<HWY_NAMESPACE::kIsa>();

}  // namespace strop::cpu
