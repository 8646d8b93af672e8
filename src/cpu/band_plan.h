#pragma once

#include <cstdint>
#include <vector>

#include "cpu/step.h"

namespace strop::cpu {

/// A layer in a chain. It reads the rows of the link before it, and perhaps, row for row with its own output,
/// those of earlier ones.
struct Link {
  Bands bands;
  int buffer = 0;  ///< of its output
  std::int64_t row_bytes = 0;
  std::vector<int> also_reads;
};

/// The order in which the links of a chain compute their bands, for some rows of the last. Every other link
/// writes into a window, which holds only the rows that are still to be read.
class BandPlan {
 public:
  BandPlan(const std::vector<Link>& links, Range rows, std::int64_t band_bytes);

  /// All the rows that a link computes.
  Range rows_of(int link) const { return spans_[link]; }
  std::int64_t band_count(int link) const;

  /// The windows together.
  std::size_t window_bytes() const { return window_starts_.back(); }

  void run(const std::vector<Link>& links, std::byte* windows, const Frame& frame) const;

 private:
  struct Band {
    int link = 0;
    Range rows;
    /// The window's first row before and after; the rows that it keeps move to its start.
    std::int64_t old_first_row = 0;
    std::int64_t first_row = 0;
  };

  void find_spans(const std::vector<Link>& links, Range rows);
  void compute_up_to(const std::vector<Link>& links, int link, std::int64_t end);
  std::int64_t first_row_wanted(const std::vector<Link>& links, int link) const;

  std::int64_t band_bytes_;
  std::vector<Range> spans_;
  std::vector<Range> held_;  ///< by each window, while planning
  std::vector<Band> bands_;
  std::vector<std::size_t> window_starts_;
};

/// The nearest row at or before this one at which a band may start, and the nearest at or after it.
std::int64_t boundary_before(const Bands& bands, std::int64_t row);
std::int64_t boundary_after(const Bands& bands, std::int64_t row);

}  // namespace strop::cpu
