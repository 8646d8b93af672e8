#pragma once

#include <array>
#include <vector>

#include "cpu/kernels/elementwise.h"
#include "cpu/step.h"

namespace strop::cpu {

/// Runs a Program over tensors, one instruction at a time on blocks that fit the first-level cache.
///
/// It sees the output as a matrix whose columns are its last axis. All layouts are contiguous along that.
class Interpreter {
 public:
  /// An interpreter that does nothing.
  Interpreter() = default;

  /// The inputs broadcast to the output, and one of them may be the output itself.
  Interpreter(const Program& program, const std::vector<Layout>& inputs, const Layout& output, Isa isa);

  void run(Range rows, Range columns, const Frame& frame) const {
    if (!operations_.empty()) {
      run_rows(rows, columns, frame);
    }
  }

 private:
  /// An input or the output, or else a block of intermediate results.
  struct Place {
    int tensor = -1;
    int block = -1;
  };

  struct Operation {
    BlockKernel kernel = nullptr;
    int arity = 0;
    std::array<Place, 3> operands;
    Place result;
  };

  void compile(const Program& program, Isa isa);
  void run_rows(Range rows, Range columns, const Frame& frame) const;
  void run_block(std::int64_t first_row, std::int64_t rows, Range columns, const Frame& frame) const;

  /// The inputs and then the output, all of one shape, of rank two or more.
  std::vector<Layout> tensors_;
  std::vector<Operation> operations_;
  std::int64_t block_floats_ = 0;
};

/// About how many vector instructions a program takes for each vector of results.
double instruction_count(const Program& program);

/// Merges neighbouring axes, up to but not including `end_axis`, wherever every layout steps evenly through
/// both, and drops those of size one. The layouts share a shape.
void merge_axes(std::vector<Layout>& layouts, int end_axis);

/// The layout with strides of zero where it broadcasts to `shape`.
Layout broadcast_to(const Layout& layout, const Shape& shape);

}  // namespace strop::cpu
