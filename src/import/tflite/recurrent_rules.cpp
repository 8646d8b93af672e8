// The fused recurrent operators. Each updates its state, a variable tensor, in place.

#include "import/common/recurrent.h"

#include <array>

#include "base/error.h"
#include "import/common/movement.h"
#include "import/tflite/operators.h"

namespace strop::tflite {
namespace {

/// Where one direction of a layer has its inputs.
struct Direction {
  std::size_t weights = 1;  ///< the first of its weights and biases
  std::size_t state = 0;    ///< the hidden state, which an LSTM's cell follows
  bool reverse = false;
};

compose::Activation activation_of(schema::Activation activation) {
  if (activation == schema::Activation::TANH) {
    return {};
  }
  return [activation](Builder& b, Value* x) { return activate(b, x, activation); };
}

/// Converts between an operator's order of axes and [time, batch, features], either way.
Value* swap_unless(bool time_major, Builder& b, Value* x) {
  return time_major ? x : b.transpose(x, {1, 0, 2});
}

/// The parameters of an LSTM's input, forget, cell and output gates, which are consecutive inputs.
using Gates = std::array<Value*, 4>;

Gates gates_at(const Call& call, std::size_t first, const Value* x, int rank) {
  return {call.has_input(first) ? call.parameter(first, x, rank) : nullptr,
          call.parameter(first + 1, x, rank), call.parameter(first + 2, x, rank),
          call.parameter(first + 3, x, rank)};
}

/// Without an input gate of its own, an LSTM uses 1 - sigmoid(forget), which is sigmoid(-forget).
Value* own_or_opposite(Builder& b, Value* input_gate, Value* forget_gate) {
  return input_gate != nullptr || forget_gate == nullptr ? input_gate
                                                         : b.apply(Function::negate, forget_gate);
}

Value* side_by_side(Builder& b, const Gates& gates) {
  Value* joined = b.concat({own_or_opposite(b, gates[0], gates[1]), gates[1], gates[2], gates[3]}, 0);
  return b.move_axis(joined, 0, -1);
}

/// x is [time, batch, features]. `norm` is the first of the gates' scales, which may be left out.
template <class Options>
Value* lstm_direction(Builder& b, const Call& call, const Options& options, Value* x,
                      const Direction& direction, std::optional<std::size_t> norm) {
  constexpr double kNormEpsilon = 1e-8;
  const std::size_t first = direction.weights;
  const Gates recurrent = gates_at(call, first + 4, x, 2);
  const Dim& batch = x->shape[1];
  const compose::RecurrentLayer layer = {
      .input = x,
      .input_weights = side_by_side(b, gates_at(call, first, x, 2)),
      .recurrent_weights = side_by_side(b, recurrent),
      .bias = side_by_side(b, gates_at(call, first + 11, x, 1)),
      .initial_hidden = call.state(direction.state, {batch, recurrent[1]->shape[1]}),
      .reverse = direction.reverse,
      .candidate_activation = activation_of(options.activation()),
  };
  Value* forget_peephole = call.optional_parameter(first + 9, x);
  compose::LstmOptions lstm = {
      .initial_cell = call.state(direction.state + 1, {batch, recurrent[1]->shape[0]}),
      .input_peephole = own_or_opposite(b, call.optional_parameter(first + 8, x), forget_peephole),
      .forget_peephole = forget_peephole,
      .output_peephole = call.optional_parameter(first + 10, x),
      .norm_epsilon = kNormEpsilon,
      .cell_clip = options.cell_clip(),
      .output_activation = activation_of(options.activation()),
      .projection =
          call.has_input(first + 15) ? b.transpose(call.parameter(first + 15, x, 2), {1, 0}) : nullptr,
      .projection_bias = call.optional_parameter(first + 16, x),
      .projection_clip = options.projection_clip(),
  };
  if (norm && call.has_input(*norm + 1)) {
    const Gates scales = gates_at(call, *norm, x, 1);
    lstm.norm_scale =
        b.concat({scales[0] != nullptr ? scales[0] : scales[1], scales[1], scales[2], scales[3]}, 0);
  }
  const compose::RecurrentResult result = compose::lstm(b, layer, lstm);
  call.set_state(direction.state, result.hidden);
  call.set_state(direction.state + 1, result.cell);
  return result.sequence;
}

constexpr Direction kOnlyLstm = {.weights = 1, .state = 18};
constexpr std::size_t kLstmNorm = 20;

Values lstm_cell(Builder& b, const Call& call) {
  const auto& options = call.options<schema::LstmOptions>();
  require(!options.is_basic(), "the basic kernel is not supported");
  Value* x = b.unsqueeze(call.input_of_rank(0, 2), {0});
  return {b.squeeze(lstm_direction(b, call, options, x, kOnlyLstm, kLstmNorm), {0})};
}

Values sequence_lstm(Builder& b, const Call& call) {
  const auto& options = call.options<schema::SequenceLstmOptions>();
  require(!options.is_diagonal(), "diagonal recurrent weights are not supported");
  Value* x = swap_unless(options.time_major(), b, call.input_of_rank(0, 3));
  return {swap_unless(options.time_major(), b, lstm_direction(b, call, options, x, kOnlyLstm, kLstmNorm))};
}

/// Runs `layer` both ways, and joins its results as the options say.
template <class Options, class Layer>
Values both_ways(Builder& b, const Call& call, const Options& options, std::size_t auxiliary_input,
                 const std::array<Direction, 2>& directions, const Layer& layer) {
  require(!call.has_input(auxiliary_input), "an auxiliary input is not supported");
  Value* x = swap_unless(options.time_major(), b, call.input_of_rank(0, 3));
  Values results;
  for (const Direction& direction : directions) {
    results.push_back(swap_unless(options.time_major(), b, layer(x, direction)));
  }
  return options.merge_outputs() ? Values{b.concat(results, -1)} : results;
}

Values bidirectional_lstm(Builder& b, const Call& call) {
  const auto& options = call.options<schema::BidirectionalLstmOptions>();
  constexpr Direction kForward = {.weights = 1, .state = 35};
  constexpr Direction kBackward = {.weights = 18, .state = 37, .reverse = true};
  return both_ways(b, call, options, 39, {kForward, kBackward}, [&](Value* x, const Direction& direction) {
    return lstm_direction(b, call, options, x, direction, std::nullopt);
  });
}

Value* rnn_direction(Builder& b, const Call& call, schema::Activation activation, Value* x,
                     const Direction& direction) {
  Value* recurrent = call.parameter(direction.weights + 1, x, 2);
  const compose::RecurrentLayer layer = {
      .input = x,
      .input_weights = b.transpose(call.parameter(direction.weights, x, 2), {1, 0}),
      .recurrent_weights = b.transpose(recurrent, {1, 0}),
      .bias = call.parameter(direction.weights + 2, x, 1),
      .initial_hidden = call.state(direction.state, {x->shape[1], recurrent->shape[0]}),
      .reverse = direction.reverse,
      .candidate_activation = activation_of(activation),
  };
  const compose::RecurrentResult result = compose::simple_rnn(b, layer);
  call.set_state(direction.state, result.hidden);
  return result.sequence;
}

constexpr Direction kFirstRnn = {.weights = 1, .state = 4};

Values rnn_cell(Builder& b, const Call& call) {
  Value* x = b.unsqueeze(call.input_of_rank(0, 2), {0});
  return {
      b.squeeze(rnn_direction(b, call, call.options<schema::RnnOptions>().activation(), x, kFirstRnn), {0})};
}

Values sequence_rnn(Builder& b, const Call& call) {
  const auto& options = call.options<schema::SequenceRnnOptions>();
  Value* x = swap_unless(options.time_major(), b, call.input_of_rank(0, 3));
  return {swap_unless(options.time_major(), b, rnn_direction(b, call, options.activation(), x, kFirstRnn))};
}

Values bidirectional_rnn(Builder& b, const Call& call) {
  const auto& options = call.options<schema::BidirectionalRnnOptions>();
  constexpr Direction kBackward = {.weights = 5, .state = 8, .reverse = true};
  return both_ways(b, call, options, 9, {kFirstRnn, kBackward}, [&](Value* x, const Direction& direction) {
    return rnn_direction(b, call, options.activation(), x, direction);
  });
}

/// Each filter projects the input to a number, and weighs its last few numbers; a unit sums `rank` filters.
Values svdf(Builder& b, const Call& call) {
  constexpr std::size_t kState = 4;
  const auto& options = call.options<schema::SvdfOptions>();
  require(options.rank() > 0, "the rank must be positive");
  Value* x = call.input_of_rank(0, 2);
  Value* time_weights = call.parameter(2, x, 2);
  const Dim& batch = x->shape[0];
  const Dim& filters = time_weights->shape[0];
  const Dim& memory = time_weights->shape[1];

  Value* past = b.reshape(call.state(kState, {batch, filters * memory}), {batch, filters, memory});
  Value* newest = b.emit(op::MatMul{.transpose_b = true}, {x, call.parameter(1, x, 2)});
  Value* history = b.concat({b.slice(past, 2, 1, memory - 1), b.unsqueeze(newest, {2})}, 2);
  call.set_state(kState, compose::flatten(b, history, 1));

  Value* terms =
      compose::reshape_inferring(b, b.multiply(history, time_weights), {batch, -1, memory * options.rank()});
  Value* y = b.reduce(op::Reduction::sum, terms, {2}, false);
  Value* bias = call.optional_parameter(3, x);
  return {activate(b, bias != nullptr ? b.add(y, bias) : y, options.activation())};
}

}  // namespace

std::vector<Rule> recurrent_rules() {
  using enum schema::Builtin;
  using enum Elements;
  return {
      {BIDIRECTIONAL_SEQUENCE_LSTM, real, bidirectional_lstm},
      {BIDIRECTIONAL_SEQUENCE_RNN, real, bidirectional_rnn},
      {LSTM, real, lstm_cell},
      {RNN, real, rnn_cell},
      {SVDF, real, svdf},
      {UNIDIRECTIONAL_SEQUENCE_LSTM, real, sequence_lstm},
      {UNIDIRECTIONAL_SEQUENCE_RNN, real, sequence_rnn},
  };
}

}  // namespace strop::tflite
