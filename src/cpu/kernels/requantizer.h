#pragma once

#include "cpu/kernels/bytes.h"
#include "cpu/kernels/requantization.h"

namespace strop::cpu::HWY_NAMESPACE {

using Form = Requantization::Form;

/// Applies Limits.
class Limiter {
 public:
  HWY_INLINE explicit Limiter(const Requantization::Limits& limits)
      : low_(splat(limits.low)),
        high_(splat(limits.high)),
        rounds_(hn::FirstN(kFloats, limits.rounds ? kLanes : 0)) {}

  HWY_INLINE Vector operator()(Vector v) const {
    v = clamp(v, low_, high_);
    return hn::IfThenElse(rounds_, hn::Round(v), v);
  }

 private:
  Vector low_;
  Vector high_;
  hn::Mask<Floats> rounds_;
};

/// Applies a Requantization of one form to some columns, which reach into the last of kVectors vectors. It
/// copies what it needs, since any store of bytes might change the original.
template <Form kForm, int kVectors>
class Requantizer {
 public:
  HWY_INLINE Requantizer(const Requantization& how, std::int64_t first_column, std::int64_t columns)
      : first_column_(first_column),
        columns_(columns),
        result_(how.result),
        result_stride_(how.result_stride),
        addend_(how.addend),
        addend_stride_(how.addend_stride),
        second_shifts_(how.second_shifts),
        gain_(splat(how.gain)),
        addend_gain_(splat(how.addend_gain)),
        first_(how.first),
        second_(how.second),
        low_(hn::Set(kPacked, how.lowest_byte)),
        high_(hn::Set(kPacked, how.highest_byte)) {
    if constexpr (kForm != Form::sums) {
      unroll<kVectors>([&](auto v) {
        gains_[v] = load(how.gains, v);
        shifts_[v] = load(how.shifts, v);
      });
    }
  }

  /// The sums are Ints or, where the form gives floats, Vectors.
  template <class Sum, int kRows>
  HWY_INLINE void store(const Sum (&sums)[kRows][kVectors], std::int64_t first_row) const {
    if constexpr (kGivesBytes) {
      store_bytes<0>(sums, first_row);
    } else {
      unroll<kRows * kVectors>([&](auto index) {
        constexpr int kVector = index() % kVectors;
        const std::int64_t row = first_row + index / kVectors;
        const Vector result = finished(sums[index / kVectors][kVector], row, kVector);
        if (kVector + 1 < kVectors || (kIsa != Isa::avx512 && lanes_of(kVector) == kLanes)) {
          AllLanes::store(result, start_of<float>(row) + kVector * kLanes);
        } else {
          FirstLanes(lanes_of(kVector)).store(result, start_of<float>(row) + kVector * kLanes);
        }
      });
    }
  }

 private:
  static constexpr bool kGivesBytes = kForm == Form::bytes || kForm == Form::bytes_twice;

  HWY_INLINE Vector load(const float* by_column, int vector) const {
    return AllLanes::load(by_column + first_column_ + vector * kLanes);
  }

  HWY_INLINE std::int64_t lanes_of(int vector) const {
    return vector + 1 < kVectors ? kLanes : columns_ - vector * kLanes;
  }

  template <class T>
  HWY_INLINE T* start_of(std::int64_t row) const {
    return static_cast<T*>(result_) + row * result_stride_ + first_column_;
  }

  HWY_INLINE Vector finished(Ints sum, std::int64_t row, int vector) const {
    return kForm == Form::sums ? hn::BitCast(kFloats, sum)
                               : finished(hn::ConvertTo(kFloats, sum), row, vector);
  }

  /// Bytes still lack their last limits, which cost less once four vectors are packed into one.
  HWY_INLINE Vector finished(Vector sum, std::int64_t row, int vector) const {
    const Vector t = hn::MulAdd(sum, gains_[vector], shifts_[vector]);
    if constexpr (kForm != Form::floats_twice && kForm != Form::bytes_twice) {
      return kGivesBytes ? t : first_(t);
    }
    const std::uint8_t* addend = addend_ + row * addend_stride_ + first_column_ + vector * kLanes;
    const Vector rest = hn::MulAdd(hn::ConvertTo(kFloats, ByteLanes(lanes_of(vector)).load(addend)),
                                   addend_gain_, load(second_shifts_, vector));
    const Vector total = hn::MulAdd(first_(t), gain_, rest);
    return kGivesBytes ? total : second_(total);
  }

  /// The rows from kFirst on, as many at a time as fill a vector with bytes.
  template <int kFirst, int kRows>
  HWY_INLINE void store_bytes(const Ints (&sums)[kRows][kVectors], std::int64_t first_row) const {
    constexpr int kTaken = HWY_MIN(4 / kVectors, kRows - kFirst);
    Vector results[4];
    unroll<4>([&](auto index) {
      constexpr int kRow = kFirst + index() / kVectors;
      if constexpr (kRow < kFirst + kTaken) {
        results[index] = finished(sums[kRow][index % kVectors], first_row + kRow, index % kVectors);
      } else {
        results[index] = results[0];
      }
    });
    const Packed bytes = hn::Min(hn::Max(pack_to_bytes(results), low_), high_);
    unroll<kTaken>([&](auto row) {
      store_packed<row() * kVectors, kVectors>(bytes, start_of<std::uint8_t>(first_row + kFirst + row),
                                               columns_);
    });
    if constexpr (kFirst + kTaken < kRows) {
      store_bytes<kFirst + kTaken>(sums, first_row);
    }
  }

  std::int64_t first_column_;
  std::int64_t columns_;
  void* result_;
  std::int64_t result_stride_;
  const std::uint8_t* addend_;
  std::int64_t addend_stride_;
  const float* second_shifts_;
  Vector gains_[kVectors];
  Vector shifts_[kVectors];
  Vector gain_;
  Vector addend_gain_;
  Limiter first_;
  Limiter second_;
  Packed low_;
  Packed high_;
};

/// Calls `body(form)` with the form usable as a constant.
template <class Body>
HWY_INLINE HWY_FLATTEN void with_form(Form form, const Body& body) {
  switch (form) {
    case Form::sums:
      return body(std::integral_constant<Form, Form::sums>());
    case Form::floats:
      return body(std::integral_constant<Form, Form::floats>());
    case Form::bytes:
      return body(std::integral_constant<Form, Form::bytes>());
    case Form::floats_twice:
      return body(std::integral_constant<Form, Form::floats_twice>());
    case Form::bytes_twice:
      return body(std::integral_constant<Form, Form::bytes_twice>());
  }
}

}  // namespace strop::cpu::HWY_NAMESPACE
