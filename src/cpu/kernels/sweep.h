#pragma once

// How an element-wise formula gets through a BlockOperation. Only the innermost loops are compiled for each
// formula; the choice of how to lay vectors over the block is made once, here.

#include "cpu/kernels/elementwise.h"
#include "cpu/kernels/simd.h"

namespace strop::cpu::HWY_NAMESPACE {

/// A grid of vectors in each operand and in the result.
struct Sweep {
  struct Track {
    float* data;
    std::int64_t outer_stride;
    std::int64_t inner_stride;
  };

  std::int64_t outer_count;
  std::int64_t inner_count;
  std::int64_t lanes;  ///< that are in use, in every vector
  Track operands[3];
  Track result;
};

using Sweeper = void (*)(const Sweep&);

template <class Formula, int... kOperand>
HWY_FLATTEN void sweep(const Sweep& grid) {
  const std::int64_t strides[] = {grid.operands[kOperand].inner_stride...};
  const std::int64_t result_stride = grid.result.inner_stride;
  const auto run = [&](auto lanes) {
    for (std::int64_t outer = 0; outer < grid.outer_count; ++outer) {
      const float* from[] = {grid.operands[kOperand].data + outer * grid.operands[kOperand].outer_stride...};
      float* to = grid.result.data + outer * grid.result.outer_stride;
      for (std::int64_t left = grid.inner_count; left > 0; --left) {
        lanes.store(Formula()(lanes.load(from[kOperand])...), to);
        ((from[kOperand] += strides[kOperand]), ...);
        to += result_stride;
      }
    }
  };
  if (grid.lanes == kLanes) {
    run(AllLanes());
  } else {
    run(FirstLanes(grid.lanes));
  }
}

/// Covers a block of `arity` operands with sweeps.
void cover_block(const BlockOperation& block, int arity, Sweeper sweeper);

}  // namespace strop::cpu::HWY_NAMESPACE
