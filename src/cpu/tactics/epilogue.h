#pragma once

#include <optional>

#include "cpu/kernels/finish.h"
#include "cpu/tactic.h"
#include "cpu/tactics/interpreter.h"

namespace strop::cpu {

/// A node's epilogue in two parts: a Finish for its kernel's registers, and the rest, which runs over each
/// block of the output while that is still in cache. Rows and columns are as for Interpreter.
class Epilogue {
 public:
  /// Without `in_registers`, the Finish does nothing and all is left to the rest.
  explicit Epilogue(const Job& job, bool in_registers = true);

  /// For the block whose corner is at this row and column.
  Finish finish(std::int64_t row, std::int64_t column, const Frame& frame) const {
    Finish result = constants_;
    if (bias_) {
      result.bias = frame.at(bias_->buffer, bias_->offset + column);
    }
    if (addend_) {
      result.addend = frame.at(addend_->buffer, addend_->offset + row * result.addend_stride + column);
    }
    return result;
  }

  bool has_rest() const { return !rest_.empty(); }
  void run_rest(Range rows, Range columns, const Frame& frame) const {
    if (!flat_rest_.empty() && columns.size() == rest_.columns()) {
      flat_rest_.run_elements({rows.begin * columns.size(), rows.end * columns.size()}, frame);
    } else {
      rest_.run(rows, columns, frame);
    }
  }

 private:
  bool absorb(const Instruction& instruction, int running_slot, const Job& job);

  std::optional<Layout> bias_;
  std::optional<Layout> addend_;
  Finish constants_;
  bool clamps_ = false;
  Interpreter rest_;
  /// The same over whole rows, where they can be taken as longer ones.
  Interpreter flat_rest_;
};

}  // namespace strop::cpu
