#pragma once

// Kernels in which each thread makes a few neighbouring elements by itself: element-wise programs, copies,
// padding, resizing and gathering. They differ only in their Source, which loads as a View does.

#include "epilogue.cuh"

/// Config: Source, Finish, Output, kRows, kColumns, kWidth, and kRowsFirst, which has neighbouring threads
/// take neighbouring rows, as suits a transposition.
template <class Config>
void map(const Arguments& arguments) {
  constexpr int kWidth = Config::kWidth;
  constexpr unsigned kRows = Config::kRows;
  constexpr unsigned kPieces = Config::kColumns / kWidth;
  const unsigned index = blockIdx.x * Config::kThreads + threadIdx.x;
  const unsigned row = Config::kRowsFirst ? index % kRows : index / kPieces;
  const unsigned column = (Config::kRowsFirst ? index / kRows : index % kPieces) * kWidth;
  await_inputs();
  if (index < kRows * kPieces) {
    const auto operands = Config::Finish::template fetch<kWidth>(arguments, row, column);
    const auto values = Config::Source::template load<kWidth>(arguments, row, column);
    Config::Output::store(arguments, row, column, Config::Finish::apply(values, operands));
  }
}

/// The input's kColumns columns, and then zeros.
template <class Input, unsigned kColumns>
struct ZeroExtended {
  template <int kWidth>
  static auto load(const Arguments& arguments, unsigned row, unsigned column) {
    auto values = Vector<typename Input::Value, kWidth>::filled(0);
    if constexpr (kColumns % kWidth == 0) {
      return column < kColumns ? Input::template load<kWidth>(arguments, row, column) : values;
    } else {
#pragma unroll
      for (int at = 0; at < kWidth; ++at) {
        if (column + at < kColumns) {
          values[at] = Input::template load<1>(arguments, row, column + at)[0];
        }
      }
      return values;
    }
  }
};

/// Rows count through [outer, indices] and those of the input through [outer, kSize]. An index out of range
/// gives zeros, and sets the word at Fault.
template <class Input, class Indices, class Fault, unsigned kIndexCount, long long kSize>
struct Gathered {
  template <int kWidth>
  static auto load(const Arguments& arguments, unsigned row, unsigned column) {
    const long long given = Indices::template load<1>(arguments, 0, row % kIndexCount)[0];
    const long long index = given < 0 ? given + kSize : given;
    if (index < 0 || index >= kSize) {
      *Fault::address(arguments, 0, 0) = 1;
      return Vector<typename Input::Value, kWidth>::filled(0);
    }
    return Input::template load<kWidth>(arguments, row / kIndexCount * kSize + index, column);
  }
};

/// An axis of kOutputs places, each the weighted sum of kTaps places among kInputs. The tables have a row
/// for each output. A negative position asks for the fill, and a lone tap has no weight.
template <unsigned kInputs, unsigned kOutputs, int kTaps, class Positions, class Weights>
struct SampledAxis {
  static constexpr unsigned kInputSize = kInputs;
  static constexpr unsigned kOutputSize = kOutputs;

  template <class Visit>
  static void for_each_tap(const Arguments& arguments, unsigned output, const Visit& visit) {
#pragma unroll 4
    for (int tap = 0; tap < kTaps; ++tap) {
      visit(Positions::template load<1>(arguments, output, tap)[0],
            kTaps == 1 ? 1 : Weights::template load<1>(arguments, output, tap)[0]);
    }
  }
};

template <unsigned kSize>
struct KeptAxis {
  static constexpr unsigned kInputSize = kSize;
  static constexpr unsigned kOutputSize = kSize;

  template <class Visit>
  static void for_each_tap(const Arguments& /*arguments*/, unsigned output, const Visit& visit) {
    visit(static_cast<int>(output), 1.0F);
  }
};

/// Padding and resizing. Rows count through the axes given, the innermost first; columns stay as they are.
template <class Input, class Fill, bool kBlends, class... RowAxes>
struct Resampled {
  template <int kWidth>
  static auto load(const Arguments& arguments, unsigned row, unsigned column) {
    using Values = Vector<typename Input::Value, kWidth>;
    Values result = Values::filled(0);
    bool outside = false;
    const auto take = [&](unsigned input_row, float weight) {
      const Values values = Input::template load<kWidth>(arguments, input_row, column);
#pragma unroll
      for (int at = 0; at < kWidth; ++at) {
        if constexpr (kBlends) {
          result[at] += weight * values[at];
        } else {
          result[at] = values[at];
        }
      }
    };
    descend<1, RowAxes...>(arguments, row, 0, 1, outside, take);
    return outside ? Values::filled(Fill::template load<1>(arguments, 0, 0)[0]) : result;
  }

 private:
  template <unsigned kStride, class Take>
  static void descend(const Arguments& /*arguments*/, unsigned /*row*/, unsigned input_row, float weight,
                      bool& /*outside*/, const Take& take) {
    take(input_row, weight);
  }

  template <unsigned kStride, class First, class... Rest, class Take>
  static void descend(const Arguments& arguments, unsigned row, unsigned input_row, float weight,
                      bool& outside, const Take& take) {
    First::for_each_tap(arguments, row % First::kOutputSize, [&](int position, float tap_weight) {
      if (position < 0) {
        outside = true;
        return;
      }
      descend<kStride * First::kInputSize, Rest...>(arguments, row / First::kOutputSize,
                                                    input_row + position * kStride, weight * tap_weight,
                                                    outside, take);
    });
  }
};
