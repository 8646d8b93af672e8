#pragma once

// A Line is either one contiguous line of floats or a vector of lines side by side. Whatever it folds comes
// back as a vector whose lanes each hold the result of their own line, so a function of lines is written once
// for both.

#include "cpu/kernels/lines.h"
#include "cpu/kernels/math.h"

namespace strop::cpu::HWY_NAMESPACE {

struct Sum {
  static constexpr float kIdentity = 0;
  static HWY_INLINE Vector of(Vector a, Vector b) { return a + b; }
};

struct Multiplication {
  static constexpr float kIdentity = 1;
  static HWY_INLINE Vector of(Vector a, Vector b) { return a * b; }
};

struct Least {
  static constexpr float kIdentity = kInfinity;
  static HWY_INLINE Vector of(Vector a, Vector b) { return hn::IfThenElse(hn::IsNaN(b), b, minimum(a, b)); }
};

struct Greatest {
  static constexpr float kIdentity = -kInfinity;
  static HWY_INLINE Vector of(Vector a, Vector b) { return hn::IfThenElse(hn::IsNaN(b), b, maximum(a, b)); }
};

/// Quicker, where a NaN spoils the result anyway or cannot occur.
struct GreatestNumber {
  static constexpr float kIdentity = -kInfinity;
  static HWY_INLINE Vector of(Vector a, Vector b) { return hn::Max(a, b); }
};

/// One vector of a Line's input, and the same place in its output.
template <class Lanes>
struct Cell {
  const float* input;
  float* output;
  std::int64_t position;
  Lanes lanes;

  HWY_INLINE Vector x() const { return lanes.load(input); }
  HWY_INLINE Vector y() const { return lanes.load(output); }
  HWY_INLINE void store(Vector v) const { lanes.store(v, output); }
};

/// Folds `term(i)` for i below `count`, in several chains so as not to wait for each step.
template <class Fold, int kChains, class Term>
HWY_INLINE Vector fold_terms(std::int64_t count, const Term& term) {
  Vector chains[kChains];
  unroll<kChains>([&](auto chain) { chains[chain] = splat(Fold::kIdentity); });
  std::int64_t i = 0;
  if (kChains > 1 && count >= kChains) {
    for (; i + kChains <= count; i += kChains) {
      unroll<kChains>([&](auto chain) { chains[chain] = Fold::of(chains[chain], term(i + chain)); });
    }
    unroll<kChains - 1>([&](auto chain) { chains[0] = Fold::of(chains[0], chains[chain + 1]); });
  }
  for (; i < count; ++i) {
    chains[0] = Fold::of(chains[0], term(i));
  }
  return chains[0];
}

template <class Fold, int kDistance = kLanes / 2>
HWY_INLINE Vector fold_lanes(Vector v) {
  if constexpr (kDistance == 0) {
    return v;
  } else {
    const auto partners = hn::Xor(hn::Iota(kInts, 0), hn::Set(kInts, kDistance));
    const Vector swapped = hn::TableLookupLanes(v, hn::IndicesFromVec(kFloats, partners));
    return fold_lanes<Fold, kDistance / 2>(Fold::of(v, swapped));
  }
}

struct ContiguousLine {
  const float* x;
  void* y;
  std::int64_t length;

  template <class Lanes>
  HWY_INLINE Cell<Lanes> cell(std::int64_t offset, Lanes lanes) const {
    return {x + offset, static_cast<float*>(y) + offset, offset, lanes};
  }

  template <class Fold, int kChains = 4, class Term>
  HWY_INLINE Vector fold(const Term& term) const {
    const std::int64_t whole = length / kLanes;
    Vector total =
        fold_terms<Fold, kChains>(whole, [&](std::int64_t i) { return term(cell(i * kLanes, AllLanes())); });
    if (whole * kLanes < length) {
      const FirstLanes rest(length - whole * kLanes);
      total = Fold::of(total, rest.keep(term(cell(whole * kLanes, rest)), splat(Fold::kIdentity)));
    }
    return fold_lanes<Fold>(total);
  }

  template <class Body>
  HWY_INLINE void for_each(const Body& body) const {
    for_each_vector(length, [&](std::int64_t offset, auto lanes) { body(cell(offset, lanes)); });
  }

  static HWY_INLINE Vector positions(std::int64_t first) { return splat(first) + hn::Iota(kFloats, 0); }
  HWY_INLINE void give(int index, Vector result) const {
    static_cast<float*>(y)[index] = hn::GetLane(result);
  }
  HWY_INLINE void give_position(Vector result) const { *static_cast<std::int64_t*>(y) = hn::GetLane(result); }
};

template <class Lanes>
struct ParallelLines {
  const float* x;
  void* y;
  std::int64_t length;
  std::int64_t x_stride;
  std::int64_t y_stride;
  std::int64_t count;
  Lanes lanes;

  HWY_INLINE Cell<Lanes> cell(std::int64_t i) const {
    return {x + i * x_stride, static_cast<float*>(y) + i * y_stride, i, lanes};
  }

  template <class Fold, int kChains = 4, class Term>
  HWY_INLINE Vector fold(const Term& term) const {
    return fold_terms<Fold, kChains>(length, [&](std::int64_t i) { return term(cell(i)); });
  }

  template <class Body>
  HWY_INLINE void for_each(const Body& body) const {
    for (std::int64_t i = 0; i < length; ++i) {
      body(cell(i));
    }
  }

  static HWY_INLINE Vector positions(std::int64_t first) { return splat(first); }
  HWY_INLINE void give(int index, Vector result) const { cell(index).store(result); }

  HWY_INLINE void give_position(Vector result) const {
    std::int32_t whole[kLanes];
    hn::StoreU(hn::ConvertTo(kInts, result), kInts, whole);
    for (std::int64_t lane = 0; lane < lesser(count, kLanes); ++lane) {
      static_cast<std::int64_t*>(y)[lane] = whole[lane];
    }
  }
};

/// Calls `body(line)` for each vector of the lines, which lie side by side.
template <class Result, class Body>
HWY_INLINE void for_each_bundle(const Lines lines, const Body& body) {
  for_each_vector(lines.count, [&]<class Lanes>(std::int64_t first, Lanes lanes) {
    body(ParallelLines<Lanes>{lines.x + first, static_cast<Result*>(lines.y) + first, lines.length,
                              lines.x_stride, lines.y_stride, lines.count - first, lanes});
  });
}

/// Calls `body(band, position)` for a few positions of side-by-side lines at a time, so that memory is read
/// in order.
template <class Body>
HWY_INLINE void for_each_band(const Lines& lines, const Body& body) {
  const std::int64_t band_length = lines.count > 512 ? 8 : 4096 / lines.count;
  Lines band = lines;
  for (std::int64_t done = 0; done < lines.length; done += band_length) {
    band.x = lines.x + done * lines.x_stride;
    band.length = lesser(band_length, lines.length - done);
    body(band, done);
  }
}

template <class Result>
HWY_INLINE ContiguousLine contiguous_line(const Lines& lines, std::int64_t index) {
  return {lines.x + index * lines.x_stride, static_cast<Result*>(lines.y) + index * lines.y_stride,
          lines.length};
}

}  // namespace strop::cpu::HWY_NAMESPACE
