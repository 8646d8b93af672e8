#pragma once

#include <optional>
#include <vector>

#include "cpu/kernels/requantization.h"
#include "cpu/tactic.h"
#include "cpu/tactics/byte_interpreter.h"

namespace strop::cpu {

/// An integer product's epilogue in two parts: a Requantization for its kernel's registers, and the rest.
/// Where there is a rest, the kernel leaves a block of floats in scratch memory, and the rest goes on from
/// there. Rows and columns are as for Interpreter.
class IntegerEpilogue {
 public:
  static bool takes(const Node& node);

  /// No block is wider than `most_columns`. With `only_floats`, the kernel is asked for Form::floats alone.
  IntegerEpilogue(const Job& job, std::int64_t most_columns, bool only_floats = false);

  /// The height that no block may pass.
  std::int64_t most_rows() const { return rest_ ? rest_->most_rows() : std::int64_t{1} << 40; }

  std::int64_t scratch_floats() const { return pitch_ + kSlack + (rest_ ? rest_->scratch_floats() : 0); }

  /// Has `kernel(requantization)` compute a block, and finishes it.
  template <class Kernel>
  void run(Range rows, Range columns, const Frame& frame, float* scratch, const Kernel& kernel) const {
    kernel(requantization_for(rows, columns, frame, scratch));
    if (rest_) {
      rest_->run(rows, columns, frame, scratch);
    }
  }

 private:
  /// Kernels read gains and shifts in whole vectors.
  static constexpr std::int64_t kSlack = 16;

  Requantization requantization_for(Range rows, Range columns, const Frame& frame, float* scratch) const;

  std::int64_t pitch_;
  TypedRows output_;
  Requantization constants_;
  std::vector<float> gains_;
  std::vector<float> shifts_;
  std::vector<float> second_shifts_;
  std::optional<Layout> factor_;
  std::optional<TypedRows> addend_;
  std::optional<ByteInterpreter> rest_;
};

}  // namespace strop::cpu
