#include "cpu/kernels/sweep.h"

namespace strop::cpu::HWY_NAMESPACE {
namespace {

/// Rows are taken so many at a time, which bounds the copies of operands that have one value in each.
constexpr std::int64_t kSweptRows = 64;

/// Rows of fewer vectors than this are swept down their columns, since short loops are slow.
constexpr std::int64_t kShortRowVectors = 6;

HWY_INLINE void swap_loops(Sweep::Track& track) {
  track = {track.data, track.inner_stride, track.outer_stride};
}

/// Sweeps the whole vectors of some rows, and then what is left of them. The grid's inner loop runs along the
/// rows.
template <int kArity>
HWY_INLINE void sweep_rows(Sweep& grid, std::int64_t rows, std::int64_t columns, Sweeper sweeper) {
  const auto for_each_track = [&](const auto& body) {
    unroll<kArity>([&](auto i) { body(grid.operands[i]); });
    body(grid.result);
  };
  const std::int64_t whole = columns / kLanes;
  const bool downwards = whole < kShortRowVectors && rows > whole;
  if (downwards) {
    for_each_track(swap_loops);
  }
  if (whole > 0) {
    grid.outer_count = downwards ? whole : rows;
    grid.inner_count = downwards ? rows : whole;
    grid.lanes = kLanes;
    sweeper(grid);
  }
  if (whole * kLanes < columns) {
    if (!downwards) {
      for_each_track(swap_loops);
    }
    for_each_track([&](Sweep::Track& track) { track.data += whole * track.outer_stride; });
    grid.outer_count = 1;
    grid.inner_count = rows;
    grid.lanes = columns - whole * kLanes;
    sweeper(grid);
  }
}

template <int kArity>
HWY_INLINE void cover_rows(const BlockOperation& block, std::int64_t rows, std::int64_t columns,
                           Sweeper sweeper) {
  alignas(Vector) float copies[kArity][kSweptRows][kLanes];
  for (std::int64_t first = 0; first < rows; first += kSweptRows) {
    const std::int64_t count = lesser(kSweptRows, rows - first);
    Sweep grid;
    grid.result = {block.result + first * block.result_stride, block.result_stride, kLanes};
    unroll<kArity>([&](auto i) {
      const BlockOperation::Operand operand = block.operands[i];
      grid.operands[i] = {const_cast<float*>(operand.data) + first * operand.row_stride, operand.row_stride,
                          kLanes};
      if (operand.one_per_row) {
        for (std::int64_t row = 0; row < (operand.row_stride == 0 ? 1 : count); ++row) {
          AllLanes::store(splat(grid.operands[i].data[row * operand.row_stride]), copies[i][row]);
        }
        grid.operands[i] = {copies[i][0], operand.row_stride == 0 ? 0 : kLanes, 0};
      }
    });
    sweep_rows<kArity>(grid, count, columns, sweeper);
  }
}

/// For dense rows narrower than a vector, with operands that are the same for all of them: a copy of such an
/// operand for each lane makes kLanes rows one row of whole vectors.
template <int kArity>
HWY_NOINLINE void cover_narrow_rows(const BlockOperation& block, Sweeper sweeper) {
  alignas(Vector) float repeats[kArity][(kLanes + 1) * kLanes];
  const std::int64_t joined = block.rows / kLanes;
  BlockOperation wide = block;
  BlockOperation rest = block;
  wide.result_stride *= kLanes;
  rest.result += joined * wide.result_stride;
  for (int i = 0; i < kArity; ++i) {
    BlockOperation::Operand& operand = wide.operands[i];
    operand.row_stride *= kLanes;
    rest.operands[i].data += joined * operand.row_stride;
    if (operand.row_stride == 0 && !operand.one_per_row) {
      const Vector row = FirstLanes(block.columns).load(operand.data);
      unroll<kLanes>([&](int copy) { AllLanes::store(row, repeats[i] + copy * block.columns); });
      operand.data = repeats[i];
    }
  }
  cover_rows<kArity>(wide, joined, kLanes * block.columns, sweeper);
  cover_rows<kArity>(rest, block.rows % kLanes, block.columns, sweeper);
}

template <int kArity>
HWY_NOINLINE HWY_FLATTEN void cover(const BlockOperation& block, Sweeper sweeper) {
  bool joins = block.result_stride == block.columns;
  bool repeats_rows = false;
  unroll<kArity>([&](auto i) {
    const BlockOperation::Operand& operand = block.operands[i];
    joins &= operand.row_stride == 0 || (operand.row_stride == block.columns && (!operand.one_per_row));
    repeats_rows |= operand.row_stride == 0 && !operand.one_per_row;
  });
  if (joins && repeats_rows && block.columns < kLanes && block.rows >= 4 * kLanes) {
    cover_narrow_rows<kArity>(block, sweeper);
    return;
  }
  const bool is_one_row = joins && !repeats_rows;
  cover_rows<kArity>(block, is_one_row ? 1 : block.rows,
                     is_one_row ? block.rows * block.columns : block.columns, sweeper);
}

}  // namespace

void cover_block(const BlockOperation& block, int arity, Sweeper sweeper) {
  if (arity == 1) {
    cover<1>(block, sweeper);
  } else if (arity == 2) {
    cover<2>(block, sweeper);
  } else {
    cover<3>(block, sweeper);
  }
}

}  // namespace strop::cpu::HWY_NAMESPACE
