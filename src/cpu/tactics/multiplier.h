#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "cpu/kernels/product.h"
#include "cpu/tactics/method.h"

namespace strop::cpu {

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

  /// The columns of a panel with its padding.
  std::int64_t width_of(std::int64_t panel) const { return (panels_[panel].size() + lanes_ - 1) & -lanes_; }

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
  Multiplier(const std::vector<Segment>& segments, std::vector<Range> panels, std::int64_t rows,
             std::int64_t lanes, std::int64_t header = 0);

  /// The terms of a sum.
  std::int64_t depth() const { return depth_; }

  /// The product, reading whole rows of its left side.
  Product with_segments(Product product) const {
    product.segments = segments_.data();
    product.segment_count = std::ssize(segments_);
    return product;
  }

 private:
  std::int64_t depth_;
  std::vector<Segment> segments_;
  std::vector<Range> panels_;
  std::vector<std::int64_t> starts_;
  std::int64_t lanes_;
};

}  // namespace strop::cpu
