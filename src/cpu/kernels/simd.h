#pragma once

// The vector vocabulary of the kernels. Every source file of this folder is compiled once for each
// instruction set, so all that they define lies in HWY_NAMESPACE, which differs from set to set. They must
// leave behind no out-of-line copy of anyone else's inline function, which the linker could hand to a
// processor that cannot run it; a test checks that.

#include <hwy/highway.h>

#include <cstdint>
#include <type_traits>
#include <utility>

#include "cpu/isa.h"

namespace strop::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr Isa kIsa = Isa::STROP_KERNEL_ISA;
inline constexpr int kLanes = lanes_of(kIsa);
inline constexpr int kRegisters = kIsa == Isa::avx512 || kIsa == Isa::neon ? 32 : 16;

using Floats = hn::FixedTag<float, kLanes>;
using Vector = hn::Vec<Floats>;
inline constexpr Floats kFloats;

/// The same register as int32, and as int16.
inline constexpr hn::RebindToSigned<Floats> kInts;
using Ints = hn::Vec<decltype(kInts)>;
inline constexpr hn::Repartition<std::int16_t, Floats> kShorts;
using Shorts = hn::Vec<decltype(kShorts)>;

/// Floats near this are one apart, so adding it to a small one rounds that, and leaves it in the low bits.
inline constexpr float kRounder = 0x1.8p23F;
static_assert(HWY_MAX_BYTES == sizeof(Vector), "the compiler's flags do not match the instruction set");

HWY_INLINE std::int64_t lesser(std::int64_t a, std::int64_t b) {
  return a < b ? a : b;
}

HWY_INLINE Vector splat(float value) {
  return hn::Set(kFloats, value);
}

HWY_INLINE Vector zero() {
  return hn::Zero(kFloats);
}

/// A NaN in `a` gives NaN, as it does for `minimum`.
HWY_INLINE Vector maximum(Vector a, Vector b) {
  return kIsa == Isa::neon ? hn::IfThenElse(a < b, b, a) : hn::Max(b, a);
}

HWY_INLINE Vector minimum(Vector a, Vector b) {
  return kIsa == Isa::neon ? hn::IfThenElse(b < a, b, a) : hn::Min(b, a);
}

HWY_INLINE Vector clamp(Vector x, Vector low, Vector high) {
  return minimum(maximum(x, low), high);
}

/// The sum of the two products in each lane.
HWY_INLINE Ints dot_pairs(Shorts a, Shorts b) {
  Ints rest = hn::Zero(kInts);
  const Ints some = hn::ReorderWidenMulAccumulate(kInts, a, b, hn::Zero(kInts), rest);
  return hn::RearrangeToOddPlusEven(some, rest);
}

HWY_INLINE float sum_of_lanes(Vector v) {
  return hn::GetLane(hn::SumOfLanes(kFloats, v));
}

/// Loads and stores whole vectors, at any alignment.
struct AllLanes {
  static HWY_INLINE Vector load(const float* from) { return hn::LoadU(kFloats, from); }
  static HWY_INLINE void store(Vector v, float* to) { hn::StoreU(v, kFloats, to); }
  static HWY_INLINE Vector keep(Vector v, Vector /*filler*/) { return v; }
};

/// Loads and stores only the first lanes, and touches no memory past them. The others load as zero.
class FirstLanes {
 public:
  HWY_INLINE explicit FirstLanes(std::int64_t count) : count_(count), mask_(hn::FirstN(kFloats, count)) {}

  HWY_INLINE Vector load(const float* from) const {
    if constexpr (kHasMasks) {
      return hn::MaskedLoad(mask_, kFloats, from);
    } else {
      const float lanes[kLanes] = {from[0], count_ > 1 ? from[1] : 0, count_ > 2 ? from[2] : 0,
                                   count_ > 3 ? from[3] : 0};
      return AllLanes::load(lanes);
    }
  }

  HWY_INLINE void store(Vector v, float* to) const {
    if constexpr (kHasMasks) {
      hn::BlendedStore(v, mask_, kFloats, to);
    } else {
      float lanes[kLanes];
      AllLanes::store(v, lanes);
      for (int lane = 0; lane < kLanes && lane < count_; ++lane) {
        to[lane] = lanes[lane];
      }
    }
  }

  /// `v` in these lanes, and `filler` in the others.
  HWY_INLINE Vector keep(Vector v, Vector filler) const { return hn::IfThenElse(mask_, v, filler); }

 private:
  static constexpr bool kHasMasks = kIsa == Isa::avx2 || kIsa == Isa::avx512;

  std::int64_t count_;
  hn::Mask<Floats> mask_;
};

/// Calls `body(offset, lanes)` for each vector of `count` floats: with AllLanes, and for a last partial
/// vector with FirstLanes.
template <class Body>
HWY_INLINE void for_each_vector(std::int64_t count, const Body& body) {
  std::int64_t offset = 0;
  for (; offset + kLanes <= count; offset += kLanes) {
    body(offset, AllLanes());
  }
  if (offset < count) {
    body(offset, FirstLanes(count - offset));
  }
}

/// Calls `body(offset)` for whole vectors that cover `count` floats, which fill at least one. The last may
/// overlap the one before.
template <class Body>
HWY_INLINE void for_each_overlapping_vector(std::int64_t count, const Body& body) {
  for (std::int64_t offset = 0; offset < count - kLanes; offset += kLanes) {
    body(offset);
  }
  body(count - kLanes);
}

template <class Body, int... kIndex>
HWY_INLINE HWY_FLATTEN void call_for_each(const Body& body,
                                          std::integer_sequence<int, kIndex...> /*indices*/) {
  (body(std::integral_constant<int, kIndex>()), ...);
}

/// Calls `body(i)` for each i below kCount, with i usable as a constant. Arrays of vectors that are only
/// indexed this way live in registers; mark the kernel HWY_FLATTEN so that the body is inlined.
template <int kCount, class Body>
HWY_INLINE void unroll(const Body& body) {
  call_for_each(body, std::make_integer_sequence<int, kCount>());
}

}  // namespace strop::cpu::HWY_NAMESPACE
