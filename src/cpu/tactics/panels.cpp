#include "cpu/tactics/panels.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "graph/query.h"

namespace strop::cpu {

std::vector<Range> cut_into_panels(std::int64_t columns, const Machine& machine) {
  const Items in_vectors = {columns, machine.lanes()};
  std::vector<Range> panels;
  for_each_block(in_vectors.granules(), kernels<ProductKernels>(machine.isa).panel_vectors,
                 [&](Range piece) { panels.push_back(in_vectors.in(piece)); });
  return panels;
}

MatrixView weight_matrix(const Node& node) {
  const Tensor& weights = *node.inputs[1]->constant;
  const MatrixView stored = {weights.values<const float>().data(), weights.shape().back(), 1};
  return has_transposed_weights(node.op) ? stored.transposed() : stored;
}

void pack_block(const MatrixView& matrix, Range rows, Range columns, std::int64_t width, float* to) {
  // A cache line of each column at a time, where the matrix is stored by columns.
  constexpr std::int64_t kStrip = kFloatsPerLine;
  for (std::int64_t first = rows.begin; first < rows.end; first += kStrip) {
    const std::int64_t height = std::min(kStrip, rows.end - first);
    if (matrix.column_stride == 1) {
      for (std::int64_t row = 0; row < height; ++row) {
        std::copy_n(matrix.data + (first + row) * matrix.row_stride + columns.begin, columns.size(),
                    to + row * width);
      }
    } else {
      for (std::int64_t column = 0; column < columns.size(); ++column) {
        for (std::int64_t row = 0; row < height; ++row) {
          to[row * width + column] = matrix.at(first + row, columns.begin + column);
        }
      }
    }
    for (std::int64_t row = 0; row < height; ++row, to += width) {
      std::fill(to + columns.size(), to + width, 0.0F);
    }
  }
}

std::int64_t depth_of(const std::vector<Segment>& segments) {
  return std::transform_reduce(segments.begin(), segments.end(), std::int64_t{0}, std::plus(),
                               std::mem_fn(&Segment::length));
}

std::vector<Segment> cut_segments(const std::vector<Segment>& segments, Range terms) {
  std::vector<Segment> result;
  std::int64_t first_term = 0;
  for (const Segment& segment : segments) {
    const Range part = intersection({terms.begin - first_term, terms.end - first_term}, {0, segment.length});
    first_term += segment.length;
    if (part.empty()) {
      continue;
    }
    if (!result.empty() && result.back().offset + result.back().length == segment.offset + part.begin) {
      result.back().length += part.size();
    } else {
      result.push_back({segment.offset + part.begin, part.size()});
    }
  }
  return result;
}

std::int64_t block_depth(std::int64_t rows, const Machine& machine) {
  const ProductKernels& product = kernels<ProductKernels>(machine.isa);
  // A few tiles use weights almost as fast as memory brings them, and then reading them from the second-level
  // cache again would get in the way of that.
  constexpr std::int64_t kMostStreamingRows = 32;
  const bool streams = rows > product.tile_rows && rows <= kMostStreamingRows;
  const std::int64_t bytes = streams ? machine.l1_bytes / 3 : machine.l2_bytes / 6;
  return std::max<std::int64_t>(bytes / (product.panel_vectors * machine.lanes() * kFloatBytes), 1);
}

double overlapped_seconds(double arithmetic, double streaming) {
  return std::max(arithmetic, streaming) + 0.2 * std::min(arithmetic, streaming);
}

}  // namespace strop::cpu
