#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "cpu/kernels/product.h"
#include "cpu/machine.h"
#include "cpu/step.h"

namespace strop::cpu {

/// The kernels that can multiply rows by a constant matrix.
enum class Method : std::uint8_t {
  panels,  ///< vectors run across the columns
  dots,    ///< vectors run along the sum, for a matrix too narrow to fill one
  paired,  ///< as panels, in fewer multiplications: see kernels/paired.h
};

/// A product with one matrix of weights, by one method: how the matrix is packed, and how it is used.
class Multiplier {
 public:
  /// Writes some columns of the matrix, all its rows, to rows that are `width` apart, padded with zeros.
  using Columns = std::function<void(Range columns, std::int64_t width, float* to)>;

  /// Rows of the left side are made of the segments. `usual_rows` of them will come at a time.
  static std::unique_ptr<Multiplier> make(Method method, const std::vector<Segment>& segments,
                                          std::int64_t columns, std::int64_t usual_rows,
                                          const Machine& machine);

  virtual ~Multiplier() = default;

  /// The columns of each panel, the unit in which the matrix is used.
  const std::vector<Range>& panels() const { return panels_; }

  /// Where a panel starts in the packed matrix; one past the last gives the size of all.
  std::int64_t start_of(std::int64_t panel) const { return starts_[panel]; }
  std::int64_t packed_floats() const { return starts_.back(); }

  virtual void pack(const Columns& columns, float* packed) const = 0;

  /// What `prepare` needs for so many rows.
  virtual std::int64_t scratch_floats(std::int64_t /*rows*/) const { return 0; }

  /// Does whatever the left side of the product needs once, before its panels.
  virtual void prepare(const Product& /*product*/, const float* /*packed*/, float* /*scratch*/) const {}

  /// Runs the product for one panel. Its rows, a, c, finish and upcoming are set, and the rest is filled in.
  virtual void multiply(const Product& product, std::int64_t panel, const float* packed,
                        float* scratch) const = 0;

 protected:
  /// Each panel takes `rows` times its width rounded up to `lanes`; all come after `header` floats.
  Multiplier(std::vector<Range> panels, std::int64_t rows, std::int64_t lanes, std::int64_t header = 0);

  std::int64_t width_of(std::int64_t panel) const { return (panels_[panel].size() + lanes_ - 1) & -lanes_; }

 private:
  std::vector<Range> panels_;
  std::vector<std::int64_t> starts_;
  std::int64_t lanes_;
};

/// The time of a product on one thread with its operands in cache, for sums of `segments` pieces.
double product_seconds(Method method, double rows, std::int64_t depth, std::int64_t segments,
                       std::int64_t columns, const Machine& machine);

/// Whether the paired method can beat plain panels at all, whatever the number of rows.
bool is_worth_pairing(std::int64_t depth, std::int64_t columns, const Machine& machine);

/// Paired sums mix all terms of a row, so a column that ignores most of them could drown in their rounding.
bool suit_pairing(std::span<const float> weights);

}  // namespace strop::cpu
