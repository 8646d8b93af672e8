#pragma once

// Work on bytes that treats every channel alone.

#include <cstdint>

#include "cpu/isa.h"
#include "cpu/kernels/requantization.h"

namespace strop::cpu {

/// A line of outputs of a depthwise convolution. Its source is quads: for each pixel and channel, the bytes
/// of four lines that lie one above another, so that one dot product takes four taps of a window.
struct QuadLine {
  std::int64_t count = 0;
  std::int64_t channels = 0;

  /// Tap t of output x reads the channels at `quads + x * step + tap_offsets[t]`. They and the weights are
  /// read in whole vectors, past the last channel if need be.
  const std::uint32_t* quads = nullptr;
  std::int64_t step = 0;
  const std::int64_t* tap_offsets = nullptr;
  std::int64_t taps = 0;
  /// Whether there are three taps, on neighbouring pixels, and outputs are one or two pixels apart.
  bool slides = false;
  std::int32_t zero_point = 0;

  /// For each vector of channels: the sums of their weights as int32, and then each tap's int8 quads.
  const float* weights = nullptr;

  const Requantization* requantization = nullptr;
};

/// A line of outputs of a max pooling of uint8. Tap t of output x reads pixel
/// `first_pixel + x * step + t * dilation` of each source line, if that exists.
struct ByteMaxima {
  const std::uint8_t* const* sources = nullptr;
  std::int64_t source_count = 0;
  std::int64_t source_width = 0;
  std::int64_t source_pitch = 0;
  std::int64_t channels = 0;
  std::int64_t taps = 0;
  std::int64_t dilation = 1;
  std::int64_t step = 1;
  std::int64_t first_pixel = 0;
  std::int64_t count = 0;
  std::uint8_t* result = nullptr;
  std::int64_t result_pitch = 0;
};

/// The same block as bytes and as floats.
struct ByteBlock {
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  bool is_signed = false;
  std::uint8_t* bytes = nullptr;
  std::int64_t byte_stride = 0;
  float* floats = nullptr;
  std::int64_t float_stride = 0;
  std::int32_t offset = 0;  ///< what widening adds
};

/// A float x becomes the Cast of limits(x * gain + shift), where the limits keep it within the byte's type.
struct Narrowing {
  float gain = 1;
  float shift = 0;
  Requantization::Limits limits;
};

/// Replaces each code of a block by its entry in a table of 256. The two blocks lie apart.
struct LookUp {
  const std::uint8_t* table = nullptr;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  const std::uint8_t* codes = nullptr;
  std::int64_t code_stride = 0;
  std::uint8_t* result = nullptr;
  std::int64_t result_stride = 0;
};

struct IntegerLineKernels {
  /// Makes `count` quads from as many bytes of each of four lines.
  void (*interleave)(const std::uint8_t* const* lines, std::int64_t count, std::uint32_t* quads);

  /// By Dots.
  void (*convolve[2])(const QuadLine&);

  void (*take_maxima)(const ByteMaxima&);
  void (*look_up)(const LookUp&);

  void (*widen)(const ByteBlock&);
  void (*narrow)(const ByteBlock&, const Narrowing&);

  template <Isa>
  static const IntegerLineKernels& table();
};

}  // namespace strop::cpu
