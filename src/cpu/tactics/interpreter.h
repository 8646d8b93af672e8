#pragma once

#include <array>
#include <vector>

#include "cpu/kernels/elementwise.h"
#include "cpu/machine.h"
#include "cpu/step.h"
#include "cpu/tactics/walk.h"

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

  bool empty() const { return operations_.empty(); }

  void run(Range rows, Range columns, const Frame& frame) const {
    if (!operations_.empty()) {
      run_rows(rows, columns, frame);
    }
  }

  /// As the constructor, but with the axes merged into the longest rows, for `run_elements`.
  static Interpreter flat(const Program& program, const std::vector<Layout>& inputs, const Layout& output,
                          Isa isa);

  /// Computes a range of the output's elements, counted in row-major order.
  void run_elements(Range elements, const Frame& frame) const;

  std::int64_t columns() const { return tensors_.front().shape.back(); }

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

/// The step that computes all of a program's output.
Step program_step(const Program& program, const std::vector<Layout>& inputs, const Layout& output,
                  const Machine& machine);

}  // namespace strop::cpu
