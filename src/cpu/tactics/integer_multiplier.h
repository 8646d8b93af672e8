#pragma once

#include <vector>

#include "cpu/amx.h"
#include "cpu/tactics/integer_epilogue.h"
#include "cpu/tactics/integer_method.h"

namespace strop::cpu {

/// Multiplies rows of bytes by packed weights, panel by panel, into a node's output.
class IntegerMultiplier {
 public:
  /// The left side, and the row and column of the output that its first row and the first panel give.
  struct Rows {
    const std::uint8_t* a = nullptr;
    std::int64_t stride = 0;
    const std::int64_t* offsets = nullptr;
    Range rows;
    std::int64_t first_column = 0;

    const std::uint8_t* row(std::int64_t index) const {
      return a + (offsets != nullptr ? offsets[index] : index * stride);
    }

    Rows only(Range part) const {
      const std::int64_t skipped = part.begin - rows.begin;
      return offsets != nullptr ? Rows{a, stride, offsets + skipped, part, first_column}
                                : Rows{row(skipped), stride, nullptr, part, first_column};
    }
  };

  /// Each segment is read up to a whole number of quads, and the weights have rows for those terms too.
  IntegerMultiplier(const Job& job, Dots dots, std::vector<Segment> segments, std::int64_t columns);

  const std::vector<Range>& panels() const { return panels_; }
  std::int64_t depth() const { return quads_ * kQuad; }

  /// Where a panel starts; past the last, they all end.
  std::int64_t start_of(std::int64_t panel) const {
    return (panel < std::ssize(panels_) ? panels_[panel].begin : width_) * (kPanelHeaderRows + quads_);
  }
  std::int64_t packed_floats() const { return start_of(std::ssize(panels_)); }

  void pack(const ByteMatrix& weights, float* packed) const;

  std::int64_t scratch_floats(std::int64_t rows) const;
  std::int64_t scratch_floats_for_digits() const {
    return scratch_floats(kDigits) + kDigits * (widest_ + quads_);
  }

  /// `afterwards` is the panel to prefetch during the last.
  void multiply(const Rows& left, Range panels, const float* packed, const float* afterwards,
                const Frame& frame, float* scratch) const;

  /// The same for a row of floats, by way of its digits.
  void multiply(const float* x, std::int64_t row, Range panels, const float* packed, const Frame& frame,
                float* scratch) const;

 private:
  /// The left side of a product, with the sums of its rows if those are needed.
  IntegerProduct begin(const Rows& left, std::uint8_t zero_point, float* scratch) const;

  void multiply_in_tiles(const Rows& left, Range panels, const float* packed, const Frame& frame,
                         float* scratch) const;

  /// Tiles read rows that are evenly spaced and whole, so so many at a time are gathered into scratch memory.
  static constexpr std::int64_t kGatheredRows = 128;
  std::int64_t gathered_stride() const { return depth() + TileUnit::kTerms; }
  std::int64_t tile_sums_offset() const;

  const IntegerProductKernels* kernels_;
  void (*multiply_)(const IntegerProduct&);
  std::int64_t terms_;
  std::vector<Segment> segments_;
  std::vector<Segment> gathered_segments_;  ///< only for tiles, whose `segments_` are then one
  std::int64_t quads_ = 0;
  std::vector<Range> panels_;
  std::int64_t width_;
  std::int64_t widest_;  ///< of the panels, in whole vectors
  Layout zero_point_;
  IntegerEpilogue epilogue_;
  std::vector<float> ones_;  ///< a panel of them, where the weights' zero points need the sums of the rows
};

}  // namespace strop::cpu
