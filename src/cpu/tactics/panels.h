#pragma once

// What the tactics built on the product kernel share: how weights are cut into panels, how a long sum is cut
// into blocks, and how a product is cut into tasks.

#include <vector>

#include "cpu/kernels/product.h"
#include "cpu/tactic.h"

namespace strop::cpu {

/// The columns of each panel: as few panels as the kernel allows, of nearly equal numbers of whole vectors.
std::vector<Range> cut_into_panels(std::int64_t columns, const Machine& machine);

/// A matrix of weights with any strides.
struct MatrixView {
  const float* data = nullptr;
  std::int64_t row_stride = 0;
  std::int64_t column_stride = 1;

  float at(std::int64_t row, std::int64_t column) const {
    return data[row * row_stride + column * column_stride];
  }
  MatrixView transposed() const { return {data, column_stride, row_stride}; }
};

/// The second input of a Conv, ConvTranspose or MatMul, lying densely at `data`, as a matrix with a row for
/// each tap and channel and a column for each output.
MatrixView weight_matrix(const Node& node, const float* data);

/// Copies a block of the matrix to rows that are `width` apart, and fills the rest of each with zeros.
void pack_block(const MatrixView& matrix, Range rows, Range columns, std::int64_t width, float* to);

/// The terms in all the segments.
std::int64_t depth_of(const std::vector<Segment>& segments);

/// The segments that hold these terms, with neighbours joined.
std::vector<Segment> cut_segments(const std::vector<Segment>& segments, Range terms);

/// The most terms of a sum to take at a time, so that their share of a panel stays in cache.
std::int64_t block_depth(std::int64_t rows, const Machine& machine);

/// Makes `product`, whose b is set, one block of `whole` with so many rows of b. Each block prefetches the
/// next.
inline void select_block(Product& product, const Product& whole, bool is_first, bool is_last,
                         std::int64_t depth) {
  product.accumulate = !is_first;
  product.finish = is_last ? whole.finish : nullptr;
  product.upcoming_floats = depth * product.b_stride;
  product.upcoming = is_last ? whole.upcoming : product.b + product.upcoming_floats;
}

/// A grid of tasks over the rows and panels of a product.
struct TaskGrid {
  std::int64_t rows = 1;
  std::int64_t panels = 1;
  std::int64_t row_parts = 1;
  std::int64_t panel_parts = 1;

  /// Threads that share out the rows each read all the weights, and those that share out the panels each read
  /// all the input; `weights_outweigh_input` says which costs more.
  static TaskGrid over(std::int64_t rows, std::int64_t panels, bool weights_outweigh_input, double seconds,
                       const Machine& machine);

  std::int64_t tasks() const { return row_parts * panel_parts; }
  Range rows_of(std::int64_t task) const { return Range{0, rows}.piece(task / panel_parts, row_parts); }
  Range panels_of(std::int64_t task) const { return Range{0, panels}.piece(task % panel_parts, panel_parts); }
};

/// Calls `visit` on nearly equal pieces of a range, none longer than `most`.
template <class Visit>
void for_each_block(Range range, std::int64_t most, const Visit& visit) {
  if (range.size() <= most) {
    visit(range);
    return;
  }
  const std::int64_t count = (range.size() + most - 1) / most;
  for (std::int64_t index = 0; index < count; ++index) {
    visit(range.piece(index, count));
  }
}

/// The time of arithmetic that runs while its weights stream in.
double overlapped_seconds(double arithmetic, double streaming);

}  // namespace strop::cpu
