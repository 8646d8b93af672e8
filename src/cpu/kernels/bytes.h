#pragma once

// The vocabulary of the integer kernels: loads of Ints from bytes and stores to them, and the dot product of
// the four bytes in each lane.

#include "cpu/kernels/simd.h"

namespace strop::cpu::HWY_NAMESPACE {

HWY_INLINE Ints load_ints(const void* from) {
  return hn::LoadU(kInts, static_cast<const std::int32_t*>(from));
}

/// Four bytes, at any alignment, in every lane.
HWY_INLINE Ints splat_quad(const std::uint8_t* from) {
  std::int32_t quad = 0;
  hwy::CopyBytes<sizeof quad>(from, &quad);
  return hn::Set(kInts, quad);
}

/// The same value, of which the compiler then knows nothing. Without this fence between a loop's sums and
/// what follows, GCC carries each through the loop in two types, and runs out of registers.
HWY_INLINE Ints fenced(Ints v) {
#if HWY_ARCH_ARM
  asm("" : "+w"(v.raw));
#else
  asm("" : "+v"(v.raw));
#endif
  return v;
}

/// The nearest integer to a small float, in the low bits of its lane.
HWY_INLINE Ints rounded_low_bits(Vector v) {
  return hn::BitCast(kInts, v + splat(kRounder));
}

/// Copies fewer bytes than a vector has. A call of memcpy would cost a kernel all its registers.
HWY_INLINE void copy_few(const std::uint8_t* from, std::int64_t count, std::uint8_t* to) {
#pragma GCC unroll 1
  for (std::int64_t i = 0; i < count; ++i) {
    to[i] = *static_cast<const volatile std::uint8_t*>(from + i);
  }
}

/// Moves one byte for each of the first lanes, and touches no memory past them.
class ByteLanes {
 public:
  HWY_INLINE explicit ByteLanes(std::int64_t count) : count_(count) {}

  /// As uint8.
  HWY_INLINE Ints load(const std::uint8_t* from) const {
    if (count_ == kLanes) {
      return hn::PromoteTo(kInts, hn::LoadU(kBytes, from));
    }
#if HWY_TARGET == HWY_AVX3
    return hn::PromoteTo(kInts, hn::MaskedLoad(hn::FirstN(kBytes, count_), kBytes, from));
#else
    std::uint8_t bytes[kLanes] = {};
    copy_few(from, count_, bytes);
    return hn::PromoteTo(kInts, hn::LoadU(kBytes, bytes));
#endif
  }

  /// The low byte of each lane.
  HWY_INLINE void store(Ints v, std::uint8_t* to) const {
#if HWY_TARGET == HWY_AVX3
    _mm_mask_storeu_epi8(to, hn::FirstN(kBytes, count_).raw, _mm512_maskz_cvtepi32_epi8(0xFFFF, v.raw));
#else
    std::uint8_t bytes[kLanes];
    const auto low_bytes = hn::TruncateTo(kBytes, hn::BitCast(hn::RebindToUnsigned<Floats>(), v));
    hn::StoreU(low_bytes, kBytes, count_ == kLanes ? to : bytes);
    if (count_ != kLanes) {
      copy_few(bytes, count_, to);
    }
#endif
  }

 private:
  static constexpr hn::Rebind<std::uint8_t, Floats> kBytes = {};

  std::int64_t count_;
};

inline constexpr hn::Repartition<std::uint8_t, Floats> kPacked;
using Packed = hn::Vec<decltype(kPacked)>;

/// The nearest uint8 to each float of four vectors, in order. The floats must fit an int32.
HWY_INLINE Packed pack_to_bytes(const Vector (&v)[4]) {
#if HWY_ARCH_ARM
  const auto pair = [&](int i) {
    return vqmovn_high_s32(vqmovn_s32(vcvtnq_s32_f32(v[i].raw)), vcvtnq_s32_f32(v[i + 1].raw));
  };
  return Packed(vqmovun_high_s16(vqmovun_s16(pair(0)), pair(2)));
#elif HWY_TARGET == HWY_AVX3
  // x86 packs within each 16 bytes, so the quads are put in order afterwards.
  const auto whole = [&](int i) { return _mm512_maskz_cvtps_epi32(0xFFFF, v[i].raw); };
  const auto pair = [&](int i) { return _mm512_packs_epi32(whole(i), whole(i + 1)); };
  const __m512i order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
  return {_mm512_maskz_permutexvar_epi32(0xFFFF, order, _mm512_packus_epi16(pair(0), pair(2)))};
#elif HWY_TARGET == HWY_AVX2
  const auto pair = [&](int i) {
    return _mm256_packs_epi32(_mm256_cvtps_epi32(v[i].raw), _mm256_cvtps_epi32(v[i + 1].raw));
  };
  return {_mm256_permutevar8x32_epi32(_mm256_packus_epi16(pair(0), pair(2)),
                                      _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7))};
#else
  const auto pair = [&](int i) {
    return _mm_packs_epi32(_mm_cvtps_epi32(v[i].raw), _mm_cvtps_epi32(v[i + 1].raw));
  };
  return {_mm_packus_epi16(pair(0), pair(2))};
#endif
}

/// Stores the first `count` of the bytes that kVectors of the four vectors gave, from vector kFirst on.
template <int kFirst, int kVectors>
HWY_INLINE void store_packed(Packed bytes, std::uint8_t* to, std::int64_t count) {
#if HWY_TARGET == HWY_AVX3
  const __mmask64 mask = hn::FirstN(kPacked, count).raw;
  if constexpr (kVectors == 1) {
    _mm_mask_storeu_epi8(to, static_cast<__mmask16>(mask),
                         _mm512_maskz_extracti32x4_epi32(0xFF, bytes.raw, kFirst));
  } else if constexpr (kVectors == 2) {
    _mm256_mask_storeu_epi8(to, static_cast<__mmask32>(mask),
                            _mm512_maskz_extracti64x4_epi64(0xFF, bytes.raw, kFirst / 2));
  } else {
    _mm512_mask_storeu_epi8(to, mask, bytes.raw);
  }
#else
  std::uint8_t all[4 * kLanes];
  hn::StoreU(bytes, kPacked, all);
  if (count == kVectors * kLanes) {
    hwy::CopyBytes<kVectors * kLanes>(all + kFirst * kLanes, to);
  } else {
    copy_few(all + kFirst * kLanes, count, to);
  }
#endif
}

// A kind of Dots adds to each lane of a sum the four products of its uint8 codes and int8 weights, exactly.
// It first makes each side a Factor, which serves many sums. It counts each code as kCodeOffset less.

/// One instruction, for a processor that `has_byte_dots`. It is assembly because Highway 1.0 lacks it, and
/// the compiler must not be told that every processor of the set has it.
struct NativeDots {
  using Factor = Ints;

  static constexpr bool kIsNative = true;
  static constexpr int kCodeOffset = kIsa == Isa::neon ? 128 : 0;  // Arm's takes int8 on both sides

  static HWY_INLINE Factor codes(Ints v) {
    return v ^ hn::Set(kInts, static_cast<int>(0x01010101U * kCodeOffset));
  }
  static HWY_INLINE Factor weights(Ints v) { return v; }

  static HWY_INLINE Ints add(Ints sum, Factor codes, Factor weights) {
#if HWY_ARCH_ARM
    asm(".arch armv8.2-a+crypto+dotprod\n sdot %0.4s, %1.16b, %2.16b"
        : "+w"(sum.raw)
        : "w"(codes.raw), "w"(weights.raw));
#elif HWY_TARGET == HWY_AVX3
    asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(codes.raw), "v"(weights.raw));
#else
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum.raw) : "x"(codes.raw), "x"(weights.raw));
#endif
    return sum;
  }
};

/// For any processor. Bytes are widened before they are multiplied, since x86's older instruction for bytes
/// saturates where two products pass 16 bits.
struct WidenedDots {
  struct Factor {
    Shorts even;
    Shorts odd;
  };

  static constexpr bool kIsNative = false;
  static constexpr int kCodeOffset = 0;

  static HWY_INLINE Factor codes(Ints v) {
    const auto pairs = hn::BitCast(hn::Repartition<std::uint16_t, Floats>(), v);
    return {hn::BitCast(kShorts, pairs) & hn::Set(kShorts, 0xFF),
            hn::BitCast(kShorts, hn::ShiftRight<8>(pairs))};
  }

  static HWY_INLINE Factor weights(Ints v) {
    const Shorts pairs = hn::BitCast(kShorts, v);
    return {hn::ShiftRight<8>(hn::ShiftLeft<8>(pairs)), hn::ShiftRight<8>(pairs)};
  }

  static HWY_INLINE Ints add(Ints sum, Factor codes, Factor weights) {
    return sum + (dot_pairs(codes.even, weights.even) + dot_pairs(codes.odd, weights.odd));
  }
};

/// SSE4 has no native dots.
using BestDots = std::conditional_t<kIsa == Isa::sse4, WidenedDots, NativeDots>;

}  // namespace strop::cpu::HWY_NAMESPACE
