#pragma once

#include "core.cuh"

/// A window's way along one axis; cuda/tactics/slide.h explains the fields.
template <int Input, int Output, int Places, int Size, int Step, int Dilation, int Before, int Phases,
          int Crop, int Pool>
struct Slide {
  static constexpr int kInput = Input;
  static constexpr int kOutput = Output;
  static constexpr int kPlaces = Places;
  static constexpr int kSize = Size;
  static constexpr int kStep = Step;
  static constexpr int kDilation = Dilation;
  static constexpr int kPhases = Phases;
  static constexpr int kCrop = Crop;
  static constexpr int kPool = Pool;

  static constexpr int kSpan = (Size - 1) * Dilation + 1;
  static constexpr bool kIsPadded = Before > 0 || (Places * Pool - 1) * Step - Before + kSpan > Input;

  /// The input under the first tap of the window at a position.
  static int origin(int position) { return position * Step - Before; }

  static bool contains(int input) { return static_cast<unsigned>(input) < Input; }
};

/// Takes the innermost digit off a mixed-radix number.
template <unsigned kBase>
int take_digit(unsigned& number) {
  const unsigned digit = number % kBase;
  number /= kBase;
  return static_cast<int>(digit);
}
