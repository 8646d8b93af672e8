#pragma once

// Depthwise convolution and pooling. A thread makes a patch of neighbouring outputs in a few channels, and
// loads each input under that patch once.

#include "epilogue.cuh"
#include "slide.cuh"

enum class Fold { weighted, maximum, average, padded_average };

/// Config: Input and Output, with a row for each pixel; Weights, with one for each tap; Finish; the Slides
/// Depth, Height and Width; kImages, kChannels, kWidth, kFold, kHasConstantWeights, kPatchHeight and
/// kPatchWidth; and ZeroPoint if kHasZeroPoint.
template <class Config>
class WindowPatch {
  using Depth = typename Config::Depth;
  using Height = typename Config::Height;
  using Width = typename Config::Width;

  static constexpr int kWidth = Config::kWidth;
  static constexpr int kPatchHeight = Config::kPatchHeight;
  static constexpr int kPatchWidth = Config::kPatchWidth;
  static constexpr int kTaps = Depth::kSize * Height::kSize * Width::kSize;
  static constexpr bool kIsWeighted = Config::kFold == Fold::weighted;
  static constexpr bool kHoldsWeights = Config::kHasConstantWeights && kTaps * kWidth <= 100;

  /// A lone output steps from tap to tap, and a patch from cell to cell.
  static constexpr int kRowStep = kPatchHeight == 1 ? Height::kDilation : 1;
  static constexpr int kCellStep = kPatchWidth == 1 ? Width::kDilation : 1;
  static constexpr int kRows = ceil_div((kPatchHeight - 1) * Height::kStep + Height::kSpan, kRowStep);
  static constexpr int kCells = ceil_div((kPatchWidth - 1) * Width::kStep + Width::kSpan, kCellStep);
  static constexpr int kRowsUnrolled = kHoldsWeights || kRows * kCells <= 36 ? kRows : 1;
  static constexpr int kCellsUnrolled = kHoldsWeights || kCells <= 32 ? kCells : 8;
  static constexpr int kPlanesUnrolled = kHoldsWeights ? Depth::kSize : 1;

  using Floats = Vector<float, kWidth>;

 public:
  explicit WindowPatch(const Arguments& arguments) : arguments_(arguments) {
    unsigned index = blockIdx.x * Config::kThreads + threadIdx.x;
    channel_ = take_digit<Config::kChannels / kWidth>(index) * kWidth;
    x_ = take_digit<ceil_div(Width::kOutput, kPatchWidth)>(index) * kPatchWidth;
    y_ = take_digit<ceil_div(Height::kOutput, kPatchHeight)>(index) * kPatchHeight;
    z_ = take_digit<Depth::kOutput>(index);
    image_ = static_cast<int>(index);
    settle(image_);
    settle(y_);
    settle(x_);
  }

  __forceinline__ void run() {
    if constexpr (kHoldsWeights) {
#pragma unroll
      for (int tap = 0; tap < kTaps; ++tap) {
        weights_[tap] = Config::Weights::template load<kWidth>(arguments_, tap, channel_);
      }
    }
    await_inputs();
    if (image_ >= Config::kImages) {
      return;
    }
    if constexpr (Config::kHasZeroPoint) {
      zero_ = Config::ZeroPoint::template load<1>(arguments_, 0, 0)[0];
    }
    for_each_output([&](int y, int x) {
      results_[y][x] = Floats::filled(Config::kFold == Fold::maximum ? -kInfinity : 0);
      operands_[y][x] = Config::Finish::template fetch<kWidth>(arguments_, output_pixel(y, x), channel_);
    });
#pragma unroll kPlanesUnrolled
    for (int plane = 0; plane < Depth::kSize; ++plane) {
#pragma unroll kRowsUnrolled
      for (int row = 0; row < kRows; ++row) {
#pragma unroll kCellsUnrolled
        for (int cell = 0; cell < kCells; ++cell) {
          take_cell(plane, row * kRowStep, cell * kCellStep);
        }
      }
    }
    for_each_output([&](int y, int x) { finish(y, x); });
  }

 private:
  template <class Visit>
  __forceinline__ static void for_each_output(const Visit& visit) {
#pragma unroll
    for (int index = 0; index < kPatchHeight * kPatchWidth; ++index) {
      visit(index / kPatchWidth, index % kPatchWidth);
    }
  }

  /// An output past the edge stands for the last one.
  unsigned output_pixel(int y, int x) const {
    const unsigned row =
        (image_ * Depth::kOutput + z_) * Height::kOutput + smaller(y_ + y, Height::kOutput - 1);
    return row * Width::kOutput + smaller(x_ + x, Width::kOutput - 1);
  }

  /// The tap that lies so far into a window, or -1.
  template <class Along>
  static int tap_at(int offset) {
    const bool is_tap = offset >= 0 && offset < Along::kSpan && offset % Along::kDilation == 0;
    return is_tap ? offset / Along::kDilation : -1;
  }

  __forceinline__ void take_cell(int plane, int row, int cell) {
    const int z = Depth::origin(z_) + plane * Depth::kDilation;
    const int y = Height::origin(y_) + row;
    const int x = Width::origin(x_) + cell;
    const bool inside =
        (!Depth::kIsPadded || Depth::contains(z)) && Height::contains(y) && Width::contains(x);
    const unsigned pixel = ((image_ * Depth::kInput + z) * Height::kInput + y) * Width::kInput + x;
    typename Config::Input::template Raw<kWidth> raw = {};
    if (inside) {
      raw = Config::Input::template read<kWidth>(arguments_, pixel, channel_);
    }
    Floats values;
#pragma unroll
    for (int at = 0; at < kWidth; ++at) {
      if constexpr (Config::kFold == Fold::maximum) {
        values[at] = inside ? raw[at] : -kInfinity;
      } else if constexpr (Config::kHasZeroPoint) {
        values[at] = inside ? raw[at] - zero_ : 0;
      } else {
        values[at] = raw[at];
      }
    }
    for_each_output([&](int output_y, int output_x) {
      const int tap_y = tap_at<Height>(row - output_y * Height::kStep);
      const int tap_x = tap_at<Width>(cell - output_x * Width::kStep);
      if (tap_y >= 0 && tap_x >= 0) {
        fold(results_[output_y][output_x], values, (plane * Height::kSize + tap_y) * Width::kSize + tap_x);
      }
    });
  }

  __forceinline__ void fold(Floats& result, const Floats& values, int tap) const {
    Floats weights = Floats::filled(1);
    if constexpr (kHoldsWeights) {
      weights = weights_[tap];
    } else if constexpr (kIsWeighted) {
      weights = Config::Weights::template load<kWidth>(arguments_, tap, channel_);
    }
#pragma unroll
    for (int at = 0; at < kWidth; ++at) {
      result[at] = Config::kFold == Fold::maximum ? function::maximum(result[at], values[at])
                                                  : result[at] + weights[at] * values[at];
    }
  }

  template <class Along>
  static int taps_inside(int position) {
    int count = 0;
    for (int tap = 0; tap < Along::kSize; ++tap) {
      count += !Along::kIsPadded || Along::contains(Along::origin(position) + tap * Along::kDilation);
    }
    return count;
  }

  __forceinline__ void finish(int y, int x) {
    if (y_ + y >= Height::kOutput || x_ + x >= Width::kOutput) {
      return;
    }
    Floats& result = results_[y][x];
    if constexpr (Config::kFold == Fold::average || Config::kFold == Fold::padded_average) {
      const int inside = taps_inside<Depth>(z_) * taps_inside<Height>(y_ + y) * taps_inside<Width>(x_ + x);
      const float share = 1.0F / (Config::kFold == Fold::average ? larger(inside, 1) : kTaps);
#pragma unroll
      for (int at = 0; at < kWidth; ++at) {
        result[at] *= share;
      }
    }
    Config::Output::store(arguments_, output_pixel(y, x), channel_,
                          Config::Finish::apply(result, operands_[y][x]));
  }

  const Arguments& arguments_;
  int image_;
  int z_;
  int y_;
  int x_;
  int channel_;
  float zero_ = 0;
  Floats weights_[kHoldsWeights ? kTaps : 1];
  Floats results_[kPatchHeight][kPatchWidth];
  typename Config::Finish::template Operands<kWidth> operands_[kPatchHeight][kPatchWidth];
};

template <class Config>
void window(const Arguments& arguments) {
  WindowPatch<Config>(arguments).run();
}
