#pragma once

// What the tactics for integer products share.

#include <string>
#include <vector>

#include "cpu/kernels/integer_product.h"
#include "cpu/tactics/integer_epilogue.h"

namespace strop::cpu {

/// Adds a tactic for each kind of Dots that the processor has. The name of the slower ends in "_widened".
void add_for_each_dots(std::vector<Tactic>& table, Isa isa, const std::string& name, Access access,
                       std::optional<Cost> (*assess)(const Problem&, Dots), void (*prepare)(Job&, Dots));

/// Whether the node is an integer product of this type of x, with nothing empty, and an epilogue that fits.
bool is_integer_product_of(const Node& node, DType dtype);

/// Whether an integer product's weights and their zero points are constant.
bool has_fixed_weights(const Node& node);

/// Whether the weights' zero points are known to be the middle of their type, so that they need no work.
bool has_symmetric_weights(const Node& node);

/// The constant weights of an integer product, with a row for each tap and channel.
ByteMatrix fixed_weights_of(const Node& node);

/// The form of an integer product's panels. Products may share a matrix, but not its zero points.
std::string panel_form(const Node& node);

/// The time for so many vectors of sums, each of so many quads.
double integer_seconds(Dots dots, double vectors, std::int64_t quads);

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

  std::int64_t scratch_floats(std::int64_t rows) const { return epilogue_.scratch_floats() + rows; }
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

  const IntegerProductKernels* kernels_;
  void (*multiply_)(const IntegerProduct&);
  std::int64_t terms_;
  std::vector<Segment> segments_;
  std::int64_t quads_ = 0;
  std::vector<Range> panels_;
  std::int64_t width_;
  std::int64_t widest_;  ///< of the panels, in whole vectors
  Layout zero_point_;
  IntegerEpilogue epilogue_;
  std::vector<float> ones_;  ///< a panel of them, where the weights' zero points need the sums of the rows
};

}  // namespace strop::cpu
