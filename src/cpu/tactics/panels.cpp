#include "cpu/tactics/panels.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/arithmetic.h"
#include "cpu/knob.h"

namespace strop::cpu {

std::vector<Range> cut_into_panels(std::int64_t columns, const Machine& machine) {
  const Range vectors = {0, ceil_div(columns, machine.lanes())};
  std::vector<Range> panels;
  for_each_block(vectors, kernels<ProductKernels>(machine.isa).panel_vectors, [&](Range piece) {
    panels.push_back({piece.begin * machine.lanes(), std::min(piece.end * machine.lanes(), columns)});
  });
  return panels;
}

MatrixView weight_matrix(const Node& node, const float* data) {
  const MatrixView stored = {data, node.inputs[1]->shape.back().value(), 1};
  const auto* matmul = node.as<op::MatMul>();
  return matmul != nullptr && matmul->transpose_b ? stored.transposed() : stored;
}

void pack_block(const MatrixView& matrix, Range rows, Range columns, std::int64_t width, float* to) {
  // A cache line of each column at a time, where the matrix is stored by columns.
  constexpr std::int64_t kStrip = 16;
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

DepthBlocks::DepthBlocks(const std::vector<Segment>& segments, const Machine& machine) {
  for (const Segment& segment : segments) {
    depth_ += segment.length;
  }
  const std::int64_t row_bytes = kernels<ProductKernels>(machine.isa).panel_vectors * machine.lanes() * 4;
  const std::int64_t most = std::min<std::int64_t>(machine.l2_bytes / 6 / row_bytes, knob("KC", 1024));
  auto next = segments.begin();
  Segment pending;
  for_each_block({0, depth_}, most, [&](Range rows) {
    const std::int64_t first = std::ssize(segments_);
    for (std::int64_t wanted = rows.size(); wanted > 0;) {
      if (pending.length == 0) {
        pending = *next++;
      }
      const std::int64_t length = std::min(wanted, pending.length);
      if (std::ssize(segments_) > first &&
          segments_.back().offset + segments_.back().length == pending.offset) {
        segments_.back().length += length;
      } else {
        segments_.push_back({pending.offset, length});
      }
      pending = {pending.offset + length, pending.length - length};
      wanted -= length;
    }
    blocks_.push_back({{first, std::ssize(segments_)}, rows.size()});
  });
}

void DepthBlocks::multiply(Product& product, const ProductKernels& kernels) const {
  const Finish* const finish = product.finish;
  const float* const upcoming = product.upcoming;
  for (const Block& block : blocks_) {
    const bool is_last = &block == &blocks_.back();
    const std::int64_t floats = block.depth * product.b_stride;
    product.segments = &segments_[block.segments.begin];
    product.segment_count = block.segments.size();
    product.accumulate = &block != &blocks_.front();
    product.finish = is_last ? finish : nullptr;
    product.upcoming = is_last ? upcoming : product.b + floats;
    product.upcoming_floats = product.upcoming != nullptr ? floats : 0;
    kernels.multiply(product);
    product.b += floats;
  }
}

TaskGrid TaskGrid::over(std::int64_t rows, std::int64_t panels, bool weights_outweigh_input, double seconds,
                        const Machine& machine) {
  const std::int64_t tasks = machine.task_count(seconds, rows * panels);
  const std::int64_t threads = std::min<std::int64_t>(tasks, machine.threads);
  const auto imbalance = [&](std::int64_t parts) {
    return static_cast<double>(round_up(parts, threads)) / static_cast<double>(parts);
  };
  constexpr double kCostOfRereading = 1.15;
  const bool by_panels = weights_outweigh_input ? imbalance(panels) < kCostOfRereading * imbalance(rows)
                                                : kCostOfRereading * imbalance(panels) < imbalance(rows);
  // Finer than the threads only along the axis that costs little to cut.
  if (by_panels) {
    const std::int64_t panel_parts = std::min(threads, panels);
    return {rows, panels, std::min(threads / panel_parts, rows), panel_parts};
  }
  const std::int64_t row_parts = std::min(weights_outweigh_input || rows < 4 * tasks ? threads : tasks, rows);
  return {rows, panels, row_parts, std::clamp<std::int64_t>(threads / row_parts, 1, panels)};
}

double product_seconds(double rows, std::int64_t depth, std::int64_t segments, std::int64_t columns,
                       const Machine& machine) {
  const ProductKernels& product = kernels<ProductKernels>(machine.isa);
  const auto vectors = static_cast<double>(ceil_div(columns, machine.lanes()));
  const double panels = std::ceil(vectors / product.panel_vectors);
  const double tiles = std::ceil(rows / product.tile_rows);
  const double height = rows / tiles;
  const double width = vectors / panels;
  // A step of a tile is bound by its multiply-adds, by its loads, or by the latency of one multiply-add.
  const double step = std::max({height * width, height + width + 1, 8.0});
  const double overhead = 2 * height * width + 16 + 4 * static_cast<double>(segments);
  return Machine::seconds_for_vectors(panels * (tiles * (step * static_cast<double>(depth) + overhead) + 80));
}

double overlapped_seconds(double arithmetic, double streaming) {
  return std::max(arithmetic, streaming) + 0.2 * std::min(arithmetic, streaming);
}

}  // namespace strop::cpu
