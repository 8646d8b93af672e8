#include "cpu/kernels/narrow_simd.h"
#include "cpu/kernels/plain_method.h"

namespace strop::cpu::HWY_NAMESPACE {
namespace {

// Highway 1.0 lacks these instructions. CMake enables them for this file alone.
#if defined(__AVX512BF16__) || defined(__ARM_FEATURE_BF16_VECTOR_ARITHMETIC)

/// The lanes of `first` and then those of `second`, each rounded to nearest even.
HWY_INLINE Vector round_to_bf16(Vector first, Vector second) {
#if HWY_ARCH_X86
  return {reinterpret_cast<__m512>(_mm512_cvtne2ps_pbh(second.raw, first.raw))};
#else
  return Vector(vreinterpretq_f32_bf16(vcvtq_high_bf16_f32(vcvtq_low_bf16_f32(first.raw), second.raw)));
#endif
}

struct Bf16Arithmetic : FloatArithmetic {
  static HWY_INLINE Vector multiply_add(Vector a, Vector b, Vector sum) {
#if HWY_ARCH_X86
    return {_mm512_dpbf16_ps(sum.raw, reinterpret_cast<__m512bh>(a.raw), reinterpret_cast<__m512bh>(b.raw))};
#else
    return Vector(vbfdotq_f32(sum.raw, vreinterpretq_bf16_f32(a.raw), vreinterpretq_bf16_f32(b.raw)));
#endif
  }
};

HWY_FLATTEN void narrow_rows(const Product& source, const NarrowRows& rows) {
  for (std::int64_t row = 0; row < source.rows; row += RowGroup::kRows) {
    RowGroup(source, row).narrow(nullptr, rows, [](int, Vector first, Vector second) {
      return round_to_bf16(first, second);
    });
  }
}

/// Each lane rounded, in the low half of its word.
HWY_INLINE auto spread(Vector v) {
  const auto halves = hn::BitCast(hn::Repartition<std::uint16_t, Floats>(), round_to_bf16(v, v));
  return hn::PromoteTo(kInts, hn::LowerHalf(halves));
}

HWY_FLATTEN void narrow_panel(const float* from, std::int64_t stride, std::int64_t depth,
                              std::int64_t columns, std::int64_t width, float* panel) {
  for (std::int64_t k = 0; k < depth; k += 2, from += 2 * stride, panel += width) {
    for_each_vector(columns, [&](std::int64_t column, auto lanes) {
      const Vector even = lanes.load(from + column);
      const Vector odd = k + 1 < depth ? lanes.load(from + stride + column) : zero();

      AllLanes::store(hn::BitCast(kFloats, spread(even) | hn::ShiftLeft<16>(spread(odd))), panel + column);
    });
  }
}

constexpr Bf16Kernels kBf16Kernels = {narrow_rows, narrow_panel,
                                      compute_product<PlainMethod<Bf16Arithmetic>>};

#else

constexpr Bf16Kernels kBf16Kernels = {};

#endif

}  // namespace
}  // namespace strop::cpu::HWY_NAMESPACE

namespace strop::cpu {

template <Isa>
const Bf16Kernels& Bf16Kernels::table() {
  return HWY_NAMESPACE::kBf16Kernels;
}
template const Bf16Kernels& Bf16Kernels::table<HWY_NAMESPACE::kIsa>();

}  // namespace strop::cpu
