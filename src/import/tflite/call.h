#pragma once

#include <cstddef>
#include <cstdint>

#include "import/tflite/frame.h"

namespace strop::tflite {

/// How an operator sees its inputs.
enum class View : std::uint8_t {
  real,            ///< quantised integers are dequantised
  stored,          ///< as the file types them
  real_part,       ///< of those that are complex
  imaginary_part,  ///< likewise
};

/// One operator as its rule sees it. Every position is checked.
class Call {
 public:
  Call(Frame& frame, const Operator& op, View view) : frame_(frame), op_(op), view_(view) {}

  Frame& frame() const { return frame_; }
  const Operator& op() const { return op_; }

  template <class Options>
  const Options& options() const {
    return options_of<Options>(op_);
  }

  bool has_input(std::size_t position) const;
  Value* input(std::size_t position) const;
  Value* input_of_rank(std::size_t position, int rank) const;
  Values inputs() const;

  /// The inputs, where some may be lists.
  Operands operands() const;

  /// Weights or a bias, in the type of the data that they meet; null where the input is left out.
  Value* optional_parameter(std::size_t position, const Value* data) const;
  Value* parameter(std::size_t position, const Value* data, int rank) const;

  const TensorEntry& input_entry(std::size_t position) const;
  const TensorEntry& output_entry(std::size_t position) const;

  /// The scalar that means zero in an input, as that is seen.
  Value* zero_of(std::size_t position) const;

  /// An input that the operator updates in place, with the shape that it must have.
  Value* state(std::size_t position, const Dims& shape) const;
  void set_state(std::size_t position, Value* value) const;

 private:
  int tensor_at(std::size_t position) const;
  Value* seen(std::size_t position, Value* stored) const;

  Frame& frame_;
  const Operator& op_;
  View view_;
};

/// Applies an operator's fused activation.
Value* activate(Builder& b, Value* x, schema::Activation activation);

}  // namespace strop::tflite
