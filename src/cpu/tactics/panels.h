#pragma once

// What the tactics built on the product kernel share: how weights are cut into panels, and how a long sum is
// cut into blocks.

#include <vector>

#include "cpu/kernels/product.h"
#include "cpu/tactic.h"
#include "cpu/tactics/tasks.h"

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

/// The constant weights of a Conv, ConvTranspose or MatMul, as a matrix with a row for each tap and channel
/// and a column for each output.
MatrixView weight_matrix(const Node& node);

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

/// The time of arithmetic that runs while its weights stream in.
double overlapped_seconds(double arithmetic, double streaming);

}  // namespace strop::cpu
