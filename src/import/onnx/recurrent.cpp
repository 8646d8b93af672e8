// RNN, GRU and LSTM.

#include <algorithm>

#include "import/common/movement.h"
#include "import/onnx/layers.h"
#include "import/onnx/operators.h"

namespace strop::onnx {
namespace {

/// Whether every length is known to be `steps`, as exporters write where no sequence is short.
bool all_reach(Builder& b, Value* lengths, const Dim& steps) {
  while (const Node* producer = lengths->producer) {
    if (!producer->as<op::Expand>() && !producer->as<op::Reshape>() && !producer->as<op::Cast>()) {
      break;
    }
    lengths = producer->inputs[0];
  }
  const bool known = lengths->constant || (lengths->producer && lengths->producer->as<op::FromDims>());
  return known && std::ranges::all_of(b.dims_of(b.cast(lengths, DType::i64)),
                                      [&](const Dim& length) { return length == steps; });
}

/// What the three operators share: directions, layouts, activations and the order of inputs and outputs.
class Recurrence {
 public:
  /// `gate_order` lists ONNX's gates in the order of op::Cell. `usual` are one direction's activations.
  Recurrence(Builder& b, Call& call, Integers gate_order, const Names& usual)
      : b_(b), call_(call), gate_order_(std::move(gate_order)), batch_first_(call.flag("layout")) {
    call.ignore({"hidden_size", "output_sequence"});  // the weights' shape gives the size
    reverses_ = call.choice<std::vector<bool>>(
        "direction", {{"forward", {false}}, {"reverse", {true}}, {"bidirectional", {false, true}}});
    read_activations(usual);
  }

  /// `run` computes one direction. The weights are [directions, gates * H, inputs].
  template <class Run>
  Operands lower(Value* input_weights, Value* recurrent_weights, Run run) {
    std::vector<Value*> sequences;
    std::vector<Value*> hiddens;
    std::vector<Value*> cells;
    for (direction_ = 0; direction_ < std::ssize(reverses_); ++direction_) {
      const compose::RecurrentResult result = run(layer(input_weights, recurrent_weights));
      sequences.push_back(result.sequence);
      hiddens.push_back(result.hidden);
      cells.push_back(result.cell);
    }
    Value* sequence = compose::stack(b_, sequences, 1);
    Operands outputs = {batch_first_ ? b_.move_axis(sequence, 2, 0) : sequence,
                        compose::stack(b_, hiddens, batch_first_ ? 1 : 0)};
    if (cells.front() != nullptr) {
      outputs.emplace_back(compose::stack(b_, cells, batch_first_ ? 1 : 0));
    }
    return outputs;
  }

  // These speak of the direction that is being lowered. An input that is left out gives null or nothing.

  Value* state(std::size_t index) const {
    Value* given = call_.optional_input(index);
    return given != nullptr ? compose::take(b_, given, batch_first_ ? 1 : 0, direction_) : nullptr;
  }

  std::vector<Value*> parts(std::size_t index, std::int64_t count) const {
    Value* given = call_.optional_input(index);
    return given != nullptr ? compose::split_evenly(b_, compose::take(b_, given, 0, direction_), 0, count)
                            : std::vector<Value*>();
  }

  /// The sum of the input's bias and the recurrent one.
  Value* joint_bias() const {
    const std::vector<Value*> biases = parts(3, 2);
    return biases.empty() ? nullptr : reorder_gates(b_.add(biases[0], biases[1]));
  }

  /// Empty where it is the usual one.
  compose::Activation activation(std::size_t place) const {
    return activations_[direction_ * activations_.size() / reverses_.size() + place];
  }

 private:
  void read_activations(const Names& usual) {
    const Names names = call_.texts("activations");
    const std::vector<float> all_alphas = call_.reals("activation_alpha");
    const std::vector<float> all_betas = call_.reals("activation_beta");
    std::span<const float> alphas = all_alphas;
    std::span<const float> betas = all_betas;
    activations_.resize(usual.size() * reverses_.size());
    require(names.empty() || names.size() >= activations_.size(), "too few activations are given");
    for (std::size_t i = 0; i < std::min(names.size(), activations_.size()); ++i) {
      if (!same_but_for_case(names[i], usual[i % usual.size()])) {
        activations_[i] = named_activation(names[i], alphas, betas);
      }
    }
  }

  Value* reorder_gates(Value* x) const {
    if (std::ranges::is_sorted(gate_order_)) {
      return x;
    }
    const std::vector<Value*> gates = compose::split_evenly(b_, x, 0, std::ssize(gate_order_));
    std::vector<Value*> reordered;
    for (const std::int64_t gate : gate_order_) {
      reordered.push_back(gates[gate]);
    }
    return b_.concat(std::move(reordered), 0);
  }

  compose::RecurrentLayer layer(Value* input_weights, Value* recurrent_weights) const {
    const auto matrix = [&](Value* weights) {
      return b_.transpose(reorder_gates(compose::take(b_, weights, 0, direction_)), {1, 0});
    };
    require_rank(call_.input(0), 3, "the input");
    Value* x = batch_first_ ? b_.move_axis(call_.input(0), 1, 0) : call_.input(0);
    Value* lengths = call_.optional_input(4);
    return {.input = x,
            .input_weights = matrix(input_weights),
            .recurrent_weights = matrix(recurrent_weights),
            .initial_hidden = state(5),
            .lengths = lengths == nullptr || all_reach(b_, lengths, x->shape[0]) ? nullptr : lengths,
            .reverse = reverses_[direction_],
            .gate_clip = call_.real("clip", 0)};
  }

  Builder& b_;
  Call& call_;
  Integers gate_order_;
  bool batch_first_;
  std::vector<bool> reverses_;
  std::vector<compose::Activation> activations_;
  std::int64_t direction_ = 0;
};

Operands rnn(Builder& b, Call& call) {
  Recurrence recurrence(b, call, {0}, {"Tanh"});
  return recurrence.lower(call.input(1), call.input(2), [&](compose::RecurrentLayer layer) {
    layer.bias = recurrence.joint_bias();
    layer.candidate_activation = recurrence.activation(0);
    return compose::simple_rnn(b, layer);
  });
}

Operands gru(Builder& b, Call& call) {
  Recurrence recurrence(b, call, {0, 1, 2}, {"Sigmoid", "Tanh"});
  return recurrence.lower(call.input(1), call.input(2), [&](compose::RecurrentLayer layer) {
    compose::GruOptions options = {.reset_first = !call.flag("linear_before_reset")};
    if (const std::vector<Value*> biases = recurrence.parts(3, 6); !biases.empty()) {
      layer.bias = b.concat({b.add(biases[0], biases[3]), b.add(biases[1], biases[4]), biases[2]}, 0);
      options.candidate_bias = biases[5];
    }
    layer.gate_activation = recurrence.activation(0);
    layer.candidate_activation = recurrence.activation(1);
    return compose::gru(b, layer, options);
  });
}

Operands lstm_with(Builder& b, Call& call, Value* input_weights, Value* recurrent_weights) {
  Recurrence recurrence(b, call, {0, 2, 3, 1}, {"Sigmoid", "Tanh", "Tanh"});
  return recurrence.lower(input_weights, recurrent_weights, [&](compose::RecurrentLayer layer) {
    compose::LstmOptions options = {.initial_cell = recurrence.state(6),
                                    .forget_from_input = call.flag("input_forget"),
                                    .output_activation = recurrence.activation(2)};
    if (const std::vector<Value*> peepholes = recurrence.parts(7, 3); !peepholes.empty()) {
      options.input_peephole = peepholes[0];
      options.output_peephole = peepholes[1];
      options.forget_peephole = peepholes[2];
    }
    layer.bias = recurrence.joint_bias();
    layer.gate_activation = recurrence.activation(0);
    layer.candidate_activation = recurrence.activation(1);
    return compose::lstm(b, layer, options);
  });
}

Operands lstm(Builder& b, Call& call) {
  return lstm_with(b, call, call.input(1), call.input(2));
}

/// Its weights are [directions, inputs, 4 * H]. The activations stay in float32.
Operands quantized_lstm(Builder& b, Call& call) {
  const auto weights = [&](std::size_t index, std::size_t scale_index) {
    const auto parameter = [&](std::size_t i) {
      return b.unsqueeze(compose::flatten(b, call.input(i), 1), {1});
    };
    Value* real =
        b.emit(op::Dequantize{}, {call.input(index), parameter(scale_index), parameter(scale_index + 1)});
    return b.transpose(real, {0, 2, 1});
  };
  return lstm_with(b, call, weights(1, 8), weights(2, 10));
}

constexpr Operator kRecurrentOperators[] = {
    {"GRU", gru},
    {"LSTM", lstm},
    {"RNN", rnn},
    {"com.microsoft.DynamicQuantizeLSTM", quantized_lstm},
};

}  // namespace

OperatorTable recurrent_operators() {
  return kRecurrentOperators;
}

}  // namespace strop::onnx
