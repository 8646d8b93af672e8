// Attention and recurrent cells, each defined by smaller operators.

#include <cmath>

#include "reference/evaluate.h"
#include "reference/layout.h"
#include "reference/numbers.h"
#include "reference/operators.h"

namespace strop::reference {
namespace {

Tensor result_of(const Op& op, const Tensors& inputs) {
  return evaluate(op, inputs)[0];
}

Tensor result_of(Function function, const Tensors& inputs) {
  return result_of(op::Apply{function}, inputs);
}

Tensor number_like(const Tensor& other, double number) {
  return convert(Tensor::of<double>({}, {number}), other.dtype());
}

Tensors in_working_type(Tensors tensors) {
  for (Tensor& tensor : tensors) {
    tensor = convert(tensor, working_dtype(tensor.dtype()));
  }
  return tensors;
}

/// One of the blocks of `width` columns that lie side by side in a matrix.
Tensor gate(const Tensor& gates, std::int64_t index, std::int64_t width) {
  return strided(gates, {gates.shape()[0], width}, {gates.shape()[1], 1}, index * width);
}

void step_lstm(const Tensor& projected, const Tensor& weights, Tensor& hidden, Tensor& cell, float clip) {
  const std::int64_t width = hidden.shape()[1];
  const Tensor gates = result_of(Function::add, {projected, result_of(op::MatMul{}, {hidden, weights})});
  const Tensor input = result_of(Function::sigmoid, {gate(gates, 0, width)});
  const Tensor forget = result_of(Function::sigmoid, {gate(gates, 1, width)});
  const Tensor candidate = result_of(Function::tanh, {gate(gates, 2, width)});
  const Tensor output = result_of(Function::sigmoid, {gate(gates, 3, width)});
  cell = result_of(Function::multiply_add, {forget, cell, result_of(Function::multiply, {input, candidate})});
  if (clip > 0) {
    cell = result_of(Function::clamp, {cell, number_like(cell, -clip), number_like(cell, clip)});
  }
  hidden = result_of(Function::multiply, {output, result_of(Function::tanh, {cell})});
}

void step_gru(const Tensor& projected, const Tensor& weights, Tensor& hidden, const Tensor& bias,
              bool reset_first) {
  const std::int64_t width = hidden.shape()[1];
  const Tensor recurrent = result_of(op::MatMul{}, {hidden, weights});
  const Tensor gates = result_of(Function::sigmoid, {result_of(Function::add, {projected, recurrent})});
  const Tensor update = gate(gates, 0, width);
  const Tensor reset = gate(gates, 1, width);

  Tensor remembered;
  if (reset_first) {
    const Tensor kept = result_of(Function::multiply, {reset, hidden});
    remembered = result_of(Function::add, {result_of(op::MatMul{}, {kept, gate(weights, 2, width)}), bias});
  } else {
    remembered =
        result_of(Function::multiply, {reset, result_of(Function::add, {gate(recurrent, 2, width), bias})});
  }
  const Tensor candidate =
      result_of(Function::tanh, {result_of(Function::add, {gate(projected, 2, width), remembered})});
  hidden = result_of(Function::multiply_add,
                     {update, result_of(Function::subtract, {hidden, candidate}), candidate});
}

}  // namespace

Tensor compute(const op::Attention& op, const Call& call) {
  const Tensors inputs = in_working_type(call.inputs);
  Tensor scores = result_of(op::MatMul{.transpose_b = true}, {inputs[0], inputs[1]});
  scores = result_of(Function::multiply, {scores, number_like(scores, op.scale)});
  if (inputs.size() == 4) {
    scores = result_of(Function::add, {scores, inputs[3]});
  }
  const int last = scores.rank() - 1;
  Tensor weights = result_of(op::Softmax{last}, {scores});
  if (op.zero_masked_rows) {
    const Tensor largest = result_of(op::Reduce{op::Reduction::maximum, {last}}, {scores});
    const Tensor masked = result_of(Function::equal, {largest, number_like(scores, -HUGE_VAL)});
    weights = result_of(Function::select, {masked, number_like(scores, 0), weights});
  }
  return convert(result_of(op::MatMul{}, {weights, inputs[2]}), call.dtype());
}

Tensors compute(const op::Recurrent& op, const Call& call) {
  const Tensors inputs = in_working_type(call.inputs);
  const Shape& shape = inputs[0].shape();
  Tensor hidden = inputs[2];
  Tensor cell = inputs[3];
  const Tensor history(hidden.dtype(), call.shape());
  for (std::int64_t step = 0; step < shape[0]; ++step) {
    const std::int64_t time = op.reverse ? shape[0] - 1 - step : step;
    const Tensor projected = take(inputs[0], 0, {time}).reshaped({shape[1], shape[2]});
    if (op.cell == op::Cell::lstm) {
      step_lstm(projected, inputs[1], hidden, cell, op.cell_clip);
    } else {
      step_gru(projected, inputs[1], hidden, inputs[3], op.cell == op::Cell::gru_reset_first);
    }
    std::copy_n(hidden.data(), hidden.byte_size(), history.data() + time * hidden.byte_size());
  }

  Tensors results = {convert(history, call.dtype()), convert(hidden, call.dtype())};
  if (op.cell == op::Cell::lstm) {
    results.push_back(convert(cell, call.dtype()));
  }
  return results;
}

}  // namespace strop::reference
