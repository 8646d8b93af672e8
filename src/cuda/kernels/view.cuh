#pragma once

// Tensors as kernels see them: matrices, each of whose two indices counts through some of a tensor's axes.

#include "core.cuh"

/// One axis within an index. The outermost has no need of a size, and gives 0.
template <unsigned kDivisor, unsigned kSize, int kStride>
struct Axis {
  static int offset(unsigned index) {
    if constexpr (kSize == 0) {
      return static_cast<int>(index / kDivisor) * kStride;
    } else {
      return static_cast<int>(index / kDivisor % kSize) * kStride;
    }
  }
};

template <class... Each>
struct Axes {
  static int offset(unsigned index) { return (Each::offset(index) + ... + 0); }
};

/// The tensor at one of the arguments. Each aligned run of kRun columns is contiguous and aligned in memory.
/// An access of some width starts at a column that is a multiple of that width.
template <class T, int kSlot, int kRun, class Rows, class Columns>
struct View {
  using Stored = T;
  using Value = decltype(widen(T()));

  template <int kWidth>
  static constexpr int kPiece = smaller(smaller(kWidth, kRun), 16 / sizeof(T));

  /// Elements as they were loaded. Holding them does not wait for the load; looking at one does.
  template <int kWidth>
  struct Raw {
    Bits<kPiece<kWidth> * sizeof(T)> pieces[kWidth / kPiece<kWidth>];

    Value operator[](int index) const {
      const auto elements = bit_cast<Vector<T, kPiece<kWidth>>>(pieces[index / kPiece<kWidth>]);
      return widen(elements[index % kPiece<kWidth>]);
    }
  };

  static int offset_of(unsigned row, unsigned column) { return Rows::offset(row) + Columns::offset(column); }

  static T* address(const Arguments& arguments, unsigned row, unsigned column) {
    T* const data = static_cast<T*>(arguments.at[kSlot]);
    __builtin_assume(__isGlobal(data));
    return data + offset_of(row, column);
  }

  template <int kWidth>
  static Raw<kWidth> read(const Arguments& arguments, unsigned row, unsigned column) {
    using Piece = Bits<kPiece<kWidth> * sizeof(T)>;
    Raw<kWidth> raw;
#pragma unroll
    for (int at = 0; at < kWidth; at += kPiece<kWidth>) {
      raw.pieces[at / kPiece<kWidth>] = *reinterpret_cast<const Piece*>(address(arguments, row, column + at));
    }
    return raw;
  }

  /// As `read`, for elements that should not push others out of the caches.
  template <int kWidth>
  static Raw<kWidth> read_once(const Arguments& arguments, unsigned row, unsigned column) {
    return {__ldcs(reinterpret_cast<const Bits<kWidth * sizeof(T)>*>(address(arguments, row, column)))};
  }

  template <int kWidth>
  static Vector<Value, kWidth> load(const Arguments& arguments, unsigned row, unsigned column) {
    const Raw<kWidth> raw = read<kWidth>(arguments, row, column);
    Vector<Value, kWidth> values;
#pragma unroll
    for (int at = 0; at < kWidth; ++at) {
      values[at] = raw[at];
    }
    return values;
  }

  template <class From, int kWidth>
  static void store(const Arguments& arguments, unsigned row, unsigned column,
                    const Vector<From, kWidth>& values) {
    using Piece = Bits<kPiece<kWidth> * sizeof(T)>;
#pragma unroll
    for (int at = 0; at < kWidth; at += kPiece<kWidth>) {
      Vector<T, kPiece<kWidth>> elements;
#pragma unroll
      for (int index = 0; index < kPiece<kWidth>; ++index) {
        elements[index] = convert<T>(values[at + index]);
      }
      *reinterpret_cast<Piece*>(address(arguments, row, column + at)) = bit_cast<Piece>(elements);
    }
  }
};
