// The fused recurrent cells of TensorFlow 1, each of which gives its gates as well as its state.

#include "import/common/movement.h"
#include "import/tensorflow/call.h"

namespace strop::tensorflow {
namespace {

/// An LSTM cell whose weights, three peepholes and bias are five inputs in a row.
class BlockCell {
 public:
  enum Result : std::uint8_t { cell_state = 1, hidden_state = 6 };

  /// The second version changed the defaults, and put the forget gate before the candidate.
  BlockCell(Call& call, std::size_t first_input, bool is_second_version)
      : call_(call),
        first_input_(first_input),
        forget_gate_(is_second_version ? 1 : 2),
        forget_bias_(is_second_version ? 0 : call.number("forget_bias", 1)),
        clip_(call.number("cell_clip", is_second_version ? 0 : 3)),
        has_peepholes_(call.flag("use_peephole")) {}

  /// The input gate, the cell, the forget and output gates, the candidate, tanh(cell) and the hidden state.
  std::vector<Value*> step(Builder& b, Value* x, Value* old_cell, Value* old_hidden) const {
    Value* sums = b.add(b.matmul(b.concat({x, old_hidden}, 1), parameter(0)), parameter(4));
    const std::vector<Value*> parts = compose::split_evenly(b, sums, 1, 4);
    const auto gate = [&](Value* sum, Value* cell, std::size_t peephole) {
      return b.apply(Function::sigmoid,
                     has_peepholes_ ? b.add(sum, b.multiply(cell, parameter(peephole))) : sum);
    };
    Value* input = gate(parts[0], old_cell, 1);
    Value* forget = gate(b.add(parts[forget_gate_], forget_bias_), old_cell, 2);
    Value* candidate = b.apply(Function::tanh, parts[3 - forget_gate_]);
    Value* cell = b.add(b.multiply(candidate, input), b.multiply(old_cell, forget));
    if (clip_ > 0) {
      cell = b.clamp(cell, -clip_, clip_);
    }
    Value* output = gate(parts[3], cell, 3);
    Value* squashed = b.apply(Function::tanh, cell);
    return {input, cell, forget, output, candidate, squashed, b.multiply(squashed, output)};
  }

 private:
  Value* parameter(std::size_t index) const { return call_.input(first_input_ + index); }

  const Call& call_;
  std::size_t first_input_;
  std::size_t forget_gate_;
  double forget_bias_;
  double clip_;
  bool has_peepholes_;
};

Outputs lstm_cell(Call& call) {
  return BlockCell(call, 3, false).step(call.builder(), call.input(0), call.input(1), call.input(2));
}

/// Runs for as many steps as input 0 says. The results of the remaining ones are zeros.
template <bool is_second_version>
Outputs lstm_sequence(Call& call) {
  Builder& b = call.builder();
  const BlockCell cell(call, 4, is_second_version);
  Value* x = call.input(1);
  const auto body = [&](Builder& inner, Value* trip, const std::vector<Value*>& state) {
    const std::vector<Value*> results = cell.step(inner, inner.gather(x, trip, 0), state[0], state[1]);
    return Builder::Trip{.carried = {results[BlockCell::cell_state], results[BlockCell::hidden_state]},
                         .stacked = results};
  };
  std::vector<Value*> results =
      b.loop(b.reshape(call.input(0), {}), nullptr, {call.input(2), call.input(3)}, body);
  results.erase(results.begin(), results.begin() + 2);
  for (Value*& result : results) {
    result = compose::fit(b, result, 0, compose::size_at(x, 0));
  }
  return results;
}

/// Gives the reset and update gates, the candidate and the hidden state.
Outputs gru_cell(Call& call) {
  Builder& b = call.builder();
  Value* hidden = call.input(1);
  const auto layer = [&](Value* state, std::size_t weights, std::size_t bias) {
    return b.add(b.matmul(b.concat({call.input(0), state}, 1), call.input(weights)), call.input(bias));
  };
  const std::vector<Value*> gates =
      compose::split_evenly(b, b.apply(Function::sigmoid, layer(hidden, 2, 4)), 1, 2);
  Value* candidate = b.apply(Function::tanh, layer(b.multiply(hidden, gates[0]), 3, 5));
  return std::vector{gates[0], gates[1], candidate,
                     b.add(b.multiply(gates[1], b.subtract(hidden, candidate)), candidate)};
}

}  // namespace

std::vector<Operation> recurrent_operations() {
  return {
      {"BlockLSTM", lstm_sequence<false>},
      {"BlockLSTMV2", lstm_sequence<true>},
      {"GRUBlockCell", gru_cell},
      {"LSTMBlockCell", lstm_cell},
  };
}

}  // namespace strop::tensorflow
