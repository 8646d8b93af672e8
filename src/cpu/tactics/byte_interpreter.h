#pragma once

#include <optional>
#include <vector>

#include "cpu/kernels/integer_lines.h"
#include "cpu/tactics/interpreter.h"
#include "graph/graph.h"

namespace strop::cpu {

/// A tensor of any type, seen as a matrix whose columns are its last axis.
class TypedRows {
 public:
  TypedRows(const Layout& layout, DType dtype);

  DType dtype() const { return dtype_; }

  /// The distance between rows, which holds at least within each matrix of the last two axes.
  std::int64_t stride() const { return rows_.strides.back(); }

  std::uint8_t* at(std::int64_t row, std::int64_t column, const Frame& frame) const {
    std::int64_t element = rows_.offset + column;
    for (int axis = rows_.rank() - 1; axis > 0; --axis) {
      element += row % rows_.shape[axis] * rows_.strides[axis];
      row /= rows_.shape[axis];
    }
    return frame.at<std::uint8_t>(rows_.buffer, (element + row * rows_.strides[0]) * element_size_);
  }

 private:
  Layout rows_;  ///< of each row's first element
  DType dtype_;
  std::int64_t element_size_;
};

/// Runs a Program whose inputs and output may be bytes, block by block. Bytes are staged as floats in scratch
/// memory, where rows lie `pitch` apart.
class ByteInterpreter {
 public:
  struct Operand {
    Layout layout;
    DType dtype = DType::f32;
    std::optional<double> scalar = std::nullopt;  ///< if it is a constant with one element

    static Operand of(const Value& value, Layout layout);
  };

  /// Whether it can run a program that has these inputs: those that are bytes may not broadcast.
  static bool takes(std::span<Value* const> inputs, const Value& output);

  /// With `first_is_staged`, the caller leaves input 0 at the start of the scratch before each block is run.
  ByteInterpreter(Program program, const std::vector<Operand>& inputs, const Operand& output,
                  bool first_is_staged, std::int64_t pitch, Isa isa);

  /// A block is this high at most, and no wider than the pitch. Its rows are evenly spaced.
  std::int64_t most_rows() const { return most_rows_; }
  std::int64_t scratch_floats() const { return std::ssize(stages_) * most_rows_ * pitch_; }

  void run(Range rows, Range columns, const Frame& frame, float* scratch) const;

 private:
  /// The interpreter has a frame of its own, with a buffer for each input and then one for the output.
  static constexpr std::size_t kMostBuffers = 128;

  struct Stage {
    int slot = 0;
    std::optional<TypedRows> bytes;
  };

  ByteBlock block_of(const TypedRows& bytes, Range rows, Range columns, const Frame& frame,
                     float* floats) const;

  const IntegerLineKernels* kernels_;
  std::int64_t pitch_;
  std::int64_t most_rows_;
  std::vector<int> buffers_;  ///< of the caller's frame, by slot
  std::vector<Stage> stages_;
  std::optional<TypedRows> narrow_output_;  ///< which comes from the first stage
  Narrowing narrowing_;
  Interpreter interpreter_;
};

}  // namespace strop::cpu
