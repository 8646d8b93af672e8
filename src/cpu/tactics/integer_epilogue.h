#pragma once

#include <optional>
#include <vector>

#include "cpu/kernels/requantization.h"
#include "cpu/tactic.h"
#include "cpu/tactics/byte_interpreter.h"
#include "cpu/tactics/byte_table.h"
#include "cpu/tactics/integer_stages.h"

namespace strop::cpu {

/// An integer product's epilogue in up to three parts: a Requantization for its kernel's registers, a table,
/// and the rest. Where one of those follows, the kernel leaves its block in scratch memory. Rows and columns
/// are as for Interpreter.
class IntegerEpilogue {
 public:
  static bool takes(const Node& node);

  /// No block is wider than `most_columns`. With `only_floats`, the kernel is asked for Form::floats alone.
  IntegerEpilogue(const Job& job, std::int64_t most_columns, bool only_floats = false);

  /// The height that no block may pass.
  std::int64_t most_rows() const { return most_rows_; }

  std::int64_t scratch_floats() const { return codes_offset() + (table_ ? most_rows_ * pitch_ / 2 + 1 : 0); }

  /// Has `kernel(requantization)` compute a block, and finishes it.
  template <class Kernel>
  void run(Range rows, Range columns, const Frame& frame, float* scratch, const Kernel& kernel) const {
    kernel(requantization_for(rows, columns, frame, scratch));
    if (table_) {
      look_up(rows, columns, frame, scratch);
    }
    if (rest_) {
      rest_->run(rows, columns, frame, scratch);
    }
  }

 private:
  /// Kernels read gains and shifts in whole vectors.
  static constexpr std::int64_t kSlack = 16;

  /// Scratch holds the rest's own, gains that are scaled as it runs, and two blocks of bytes for a table.
  std::int64_t gains_offset() const { return rest_ ? rest_->scratch_floats() : 0; }
  std::int64_t codes_offset() const { return gains_offset() + pitch_ + kSlack; }

  /// Has a table follow the kernel, if one suits, and makes the stages give its codes.
  void try_table(const Node& node, AffineStages& stages);
  void take_stages(const Job& job, const AffineStages& stages);

  Requantization requantization_for(Range rows, Range columns, const Frame& frame, float* scratch) const;
  void look_up(Range rows, Range columns, const Frame& frame, float* scratch) const;

  const IntegerLineKernels* kernels_;
  std::int64_t pitch_;
  std::int64_t most_rows_ = std::int64_t{1} << 40;
  TypedRows output_;
  Requantization constants_;
  std::vector<float> gains_;
  std::vector<float> shifts_;
  std::vector<float> second_shifts_;
  std::optional<Layout> factor_;
  std::optional<TypedRows> addend_;
  std::optional<ByteTable> table_;
  std::optional<ByteInterpreter> rest_;
};

}  // namespace strop::cpu
