#include "import/tflite/call.h"

#include "base/error.h"
#include "import/common/arithmetic.h"
#include "import/tflite/tensors.h"

namespace strop::tflite {

bool Call::has_input(std::size_t position) const {
  return position < op_.inputs.size() && op_.inputs[position] != kAbsent;
}

Value* Call::input(std::size_t position) const {
  return seen(position, frame_.value_of(tensor_at(position)));
}

Value* Call::input_of_rank(std::size_t position, int rank) const {
  Value* value = input(position);
  require(value->rank() == rank, "input {} ('{}') must have {} axes, and has shape {}", position,
          input_entry(position).name, rank, to_string(value->shape));
  return value;
}

Values Call::inputs() const {
  Values values;
  for (std::size_t position = 0; position < op_.inputs.size(); ++position) {
    values.push_back(input(position));
  }
  return values;
}

Operands Call::operands() const {
  Operands all;
  for (std::size_t position = 0; position < op_.inputs.size(); ++position) {
    all.push_back(is_list(input_entry(position)) ? frame_.operand_of(tensor_at(position)) : input(position));
  }
  return all;
}

Value* Call::optional_parameter(std::size_t position, const Value* data) const {
  return has_input(position) ? frame_.builder().cast(input(position), data->dtype) : nullptr;
}

Value* Call::parameter(std::size_t position, const Value* data, int rank) const {
  return frame_.builder().cast(input_of_rank(position, rank), data->dtype);
}

const TensorEntry& Call::input_entry(std::size_t position) const {
  return frame_.subgraph().tensors[tensor_at(position)];
}

const TensorEntry& Call::output_entry(std::size_t position) const {
  require(position < op_.outputs.size(), "output {} is missing", position);
  return frame_.subgraph().tensors[op_.outputs[position]];
}

Value* Call::zero_of(std::size_t position) const {
  const std::optional<Quantization> quantization = quantization_of(input_entry(position));
  const std::int64_t zero = view_ == View::stored && quantization ? quantization->zero_point : 0;
  return frame_.builder().scalar(static_cast<double>(zero), input(position)->dtype);
}

Value* Call::state(std::size_t position, const Dims& shape) const {
  return frame_.builder().reshape(seen(position, frame_.state_of(tensor_at(position), shape)), shape);
}

void Call::set_state(std::size_t position, Value* value) const {
  frame_.set_state(tensor_at(position), to_stored(frame_.builder(), value, input_entry(position)));
}

int Call::tensor_at(std::size_t position) const {
  require(has_input(position), "input {} is missing", position);
  return op_.inputs[position];
}

Value* Call::seen(std::size_t position, Value* stored) const {
  Builder& b = frame_.builder();
  const TensorEntry& entry = input_entry(position);
  if (view_ == View::real) {
    return to_real(b, stored, entry, frame_.subgraph());
  }
  if (view_ == View::stored || !is_complex(entry)) {
    return stored;
  }
  return view_ == View::real_part ? compose::real_part(b, stored) : compose::imaginary_part(b, stored);
}

Value* activate(Builder& b, Value* x, schema::Activation activation) {
  switch (activation) {
    case schema::Activation::NONE:
      return x;
    case schema::Activation::RELU:
      return compose::relu(b, x);
    case schema::Activation::RELU_N1_TO_1:
      return b.clamp(x, -1, 1);
    case schema::Activation::RELU6:
      return b.clamp(x, 0, 6);
    case schema::Activation::TANH:
      return b.apply(Function::tanh, x);
    default:
      fail("fused activation {} is not supported", static_cast<int>(activation));
  }
}

}  // namespace strop::tflite
