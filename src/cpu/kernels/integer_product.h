#pragma once

// Products of bytes. Four neighbouring terms of a sum make a "quad", which takes the room of one float, so
// packed weights are counted in floats as all others are.

#include <cstdint>

#include "cpu/kernels/product.h"
#include "cpu/kernels/requantization.h"

namespace strop::cpu {

inline constexpr std::int64_t kQuad = 4;

/// How bytes are multiplied: by an instruction for it, after widening them, or in the tiles of AMX.
enum class Dots : std::uint8_t { native, widened, tiles };

/// A block of weights and their zero points, int8 or uint8. Rows or columns are contiguous.
struct ByteMatrix {
  const std::uint8_t* data = nullptr;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t row_stride = 0;
  std::int64_t column_stride = 1;
  bool is_signed = true;
  const std::uint8_t* zero_points = nullptr;
  std::int64_t zero_point_stride = 0;  ///< from column to column

  /// A weight less its zero point.
  int centered(std::int64_t row, std::int64_t column) const {
    const int flip = is_signed ? 0x80 : 0;
    return (data[row * row_stride + column * column_stride] ^ flip) -
           (zero_points[column * zero_point_stride] ^ flip);
  }

  ByteMatrix columns_in(std::int64_t first, std::int64_t count) const {
    ByteMatrix part = *this;
    part.data += first * column_stride;
    part.zero_points += first * zero_point_stride;
    part.columns = count;
    return part;
  }
};

/// A packed panel is rows of whole vectors. The first two hold, as int32, the sum of each column's centred
/// weights, and its zero point. Each other row holds a quad of int8 weights for each column.
inline constexpr std::int64_t kPanelHeaderRows = 2;

/// result = requantize((a - zero_point) (b - b's zero points)), for one panel b. The rows of a are found as
/// in Product, in bytes, and each segment is whole quads.
struct IntegerProduct {
  std::int64_t rows = 0;
  std::int64_t columns = 0;

  const std::uint8_t* a = nullptr;
  std::int64_t a_stride = 0;
  const std::int64_t* a_offsets = nullptr;
  const Segment* segments = nullptr;
  std::int64_t segment_count = 0;
  std::int64_t quads = 0;  ///< in all the segments
  std::int32_t zero_point = 0;

  const float* b = nullptr;
  /// The sum of each row of a, as a product with ones gives it. Null where all b's zero points are zero.
  const std::int32_t* row_sums = nullptr;

  const Requantization* requantization = nullptr;

  const float* upcoming = nullptr;
  std::int64_t upcoming_floats = 0;
};

/// A row of floats is multiplied as a number of 23 bits times a power of two, which is written in three rows
/// of bytes. These are its digits, lowest first, each with a zero point.
inline constexpr std::int64_t kDigits = 3;
inline constexpr std::uint8_t kDigitZeroPoint = 128;

struct IntegerProductKernels {
  /// Fills a panel of so many quads. Terms past the matrix's rows count for nothing.
  void (*pack)(const ByteMatrix& weights, std::int64_t quads, float* panel);

  /// By Dots, but for tiles.
  void (*multiply[2])(const IntegerProduct&);

  /// The rest of such a product, given the sums of a b in rows as wide as the panel. It reads neither a nor
  /// more of b than its header.
  void (*finish)(const IntegerProduct&, const std::int32_t* sums);

  /// Writes rows of digits `stride` apart, and gives the power of two; NaN if a float is not finite.
  float (*split)(const float* x, std::int64_t count, std::uint8_t* digits, std::int64_t stride);

  /// Joins the digits' rows of sums, which are read in whole vectors, into one row. Its form gives floats
  /// once.
  void (*join)(const std::int32_t* sums, std::int64_t stride, std::int64_t columns, float power,
               const Requantization&);

  template <Isa>
  static const IntegerProductKernels& table();
};

}  // namespace strop::cpu
