#pragma once

// How the rows of a product are gathered and narrowed to 16 bits.

#include "cpu/kernels/narrow.h"
#include "cpu/kernels/tile.h"

namespace strop::cpu::HWY_NAMESPACE {

struct NoLanes {
  static HWY_INLINE Vector load(const float* /*from*/) { return zero(); }
};

/// NarrowRows::kAtOnce rows of a product's left side. The last is repeated where too few are left.
class RowGroup {
 public:
  static constexpr int kRows = NarrowRows::kAtOnce;

  HWY_INLINE RowGroup(const Product& source, std::int64_t first_row)
      : segments_(source.segments),
        segment_count_(source.segment_count),
        first_row_(first_row),
        ahead_(kLanes * source.a_stride) {
    unroll<kRows>([&](auto row) { rows_[row] = row_of_a(source, lesser(first_row + row, source.rows - 1)); });
  }

  /// Calls `visit(row, term, first, second)` on each two vectors of each row, from that term on. They are
  /// multiplied by the terms' factors, unless those are nullptr, and hold zeros past the end of a segment.
  /// Gives the number of terms.
  template <class Factors, class Visit>
  HWY_INLINE std::int64_t for_each_piece(Factors factors, const Visit& visit) const {
    std::int64_t first_term = 0;
    for (std::int64_t i = 0; i < segment_count_; ++i) {
      const Segment segment = segments_[i];
      const auto piece = [&](std::int64_t k, auto first_lanes, auto second_lanes) {
        Vector terms[kRows][2];
        const auto load = [&](auto half, auto lanes) {
          const std::int64_t at = k + half * kLanes;
          unroll<kRows>([&](auto row) { terms[row][half] = lanes.load(rows_[row] + segment.offset + at); });
          if constexpr (!std::is_null_pointer_v<Factors>) {
            const Vector factor = lanes.load(factors + first_term + at);
            unroll<kRows>([&](auto row) { terms[row][half] = terms[row][half] * factor; });
          }
        };
        load(0, first_lanes);
        load(1, second_lanes);
        unroll<kRows>([&](auto row) { visit(row, first_term + k, terms[row][0], terms[row][1]); });
      };
      std::int64_t k = 0;
      for (; k + 2 * kLanes <= segment.length; k += 2 * kLanes) {
        piece(k, AllLanes(), AllLanes());
      }
      if (const std::int64_t left = segment.length - k; left > kLanes) {
        piece(k, AllLanes(), FirstLanes(left - kLanes));
      } else if (left > 0) {
        piece(k, FirstLanes(left), NoLanes());
      }
      first_term += segment.length;
    }
    return first_term;
  }

  /// Writes the rows, with `join(row, first, second)` making one vector of two.
  template <class Factors, class Join>
  HWY_INLINE void narrow(Factors factors, const NarrowRows& rows, const Join& join) const {
    auto* const to = reinterpret_cast<std::int16_t*>(rows.words + first_row_ * rows.stride);
    const std::int64_t stride = 2 * rows.stride;
    const std::int64_t depth =
        for_each_piece(factors, [&](auto row, std::int64_t term, Vector first, Vector second) {
          unroll<(kLanes + 7) / 8>(
              [&](auto line) { __builtin_prefetch(rows_[row] + ahead_ + term + 16 * line); });
          hn::StoreU(hn::BitCast(kShorts, join(row, first, second)), kShorts, to + row * stride + term);
        });
    if (depth % 2 == 1) {
      unroll<kRows>([&](auto row) { to[row * stride + depth] = 0; });
    }
  }

 private:
  const float* rows_[kRows];
  const Segment* segments_;
  std::int64_t segment_count_;
  std::int64_t first_row_;
  std::int64_t ahead_;  ///< to the rows of a later group, in a plain matrix
};

}  // namespace strop::cpu::HWY_NAMESPACE
