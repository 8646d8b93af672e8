#include "import/common/recurrent.h"

#include <utility>

#include "base/error.h"
#include "import/common/movement.h"

namespace strop::compose {
namespace {

/// The hidden state, and then any other.
using States = std::vector<Value*>;

/// Gives the next states from one step's projected input and the last states.
using Step = std::function<States(Builder&, Value* projected, const States&)>;

Value* clip_symmetric(Builder& b, Value* x, double bound) {
  return bound > 0 ? b.clamp(x, -bound, bound) : x;
}

Value* activate(Builder& b, const Activation& activation, Function usual, Value* x) {
  return activation ? activation(b, x) : b.apply(usual, x);
}

Value* gate_of(Builder& b, const RecurrentLayer& layer, Value* x) {
  return activate(b, layer.gate_activation, Function::sigmoid, clip_symmetric(b, x, layer.gate_clip));
}

Value* candidate_of(Builder& b, const RecurrentLayer& layer, Value* x) {
  return activate(b, layer.candidate_activation, Function::tanh, clip_symmetric(b, x, layer.gate_clip));
}

Value* add_if_any(Builder& b, Value* x, Value* addend) {
  return addend != nullptr ? b.add(x, addend) : x;
}

bool is_plain(const RecurrentLayer& layer) {
  return layer.lengths == nullptr && !layer.gate_activation && !layer.candidate_activation &&
         layer.gate_clip <= 0;
}

bool is_plain(const LstmOptions& options) {
  return options.input_peephole == nullptr && options.forget_peephole == nullptr &&
         options.output_peephole == nullptr && options.norm_scale == nullptr && !options.forget_from_input &&
         !options.output_activation && options.projection == nullptr;
}

Value* project_input(Builder& b, const RecurrentLayer& layer, Value* bias) {
  require(
      layer.input->rank() == 3 && layer.input_weights->rank() == 2 && layer.recurrent_weights->rank() == 2,
      "a recurrent layer needs an input of rank 3 and matrices of weights");
  return add_if_any(b, b.matmul(layer.input, layer.input_weights), bias);
}

Value* initial_state(Builder& b, const RecurrentLayer& layer, Value* given, const Dim& size) {
  const Dims shape = {size_at(layer.input, 1), size};
  return given != nullptr ? b.expand(given, shape) : b.filled(0, layer.input->dtype, shape);
}

Value* initial_hidden(Builder& b, const RecurrentLayer& layer) {
  return initial_state(b, layer, layer.initial_hidden, size_at(layer.recurrent_weights, 0));
}

RecurrentResult result_of(const std::vector<Value*>& outputs) {
  return {.sequence = outputs[0], .hidden = outputs[1], .cell = outputs.size() > 2 ? outputs[2] : nullptr};
}

RecurrentResult loop_over_time(Builder& b, const RecurrentLayer& layer, Value* projected, States initial,
                               const Step& step) {
  const Dim steps = size_at(projected, 0);
  const auto body = [&](Builder& inner, Value* trip, const States& last) {
    Value* time = layer.reverse ? inner.subtract(inner.from_dim(steps - 1), trip) : trip;
    States next = step(inner, inner.gather(projected, time, 0), last);
    Value* output = next.front();
    if (layer.lengths != nullptr) {
      Value* ends = inner.unsqueeze(inner.cast(layer.lengths, DType::i64), {-1});
      Value* is_live = inner.apply(Function::less, time, ends);
      output = inner.select(is_live, output, inner.scalar(0, output->dtype));
      for (std::size_t i = 0; i < next.size(); ++i) {
        next[i] = inner.select(is_live, next[i], last[i]);
      }
    }
    return Builder::Trip{.carried = std::move(next), .stacked = {output}};
  };
  std::vector<Value*> outputs = b.loop(b.from_dim(steps), nullptr, std::move(initial), body);
  Value* sequence = outputs.back();
  outputs.pop_back();
  outputs.insert(outputs.begin(), layer.reverse ? reverse(b, sequence, {0}) : sequence);
  return result_of(outputs);
}

States lstm_step(Builder& b, const RecurrentLayer& layer, const LstmOptions& options, Value* projected,
                 const States& last) {
  const auto sums = split_evenly(b, b.add(projected, b.matmul(last[0], layer.recurrent_weights)), 1, 4);
  const auto before_activation = [&](int gate, Value* peephole, Value* cell) {
    Value* sum = peephole != nullptr ? b.add(sums[gate], b.multiply(cell, peephole)) : sums[gate];
    if (options.norm_scale == nullptr) {
      return sum;
    }
    sum = b.emit(op::Normalize{.axes = {1}, .epsilon = static_cast<float>(options.norm_epsilon)}, {sum});
    sum = b.multiply(sum, split_evenly(b, options.norm_scale, 0, 4)[gate]);
    return layer.bias != nullptr ? b.add(sum, split_evenly(b, layer.bias, 0, 4)[gate]) : sum;
  };
  Value* input = gate_of(b, layer, before_activation(0, options.input_peephole, last[1]));
  Value* forget = options.forget_from_input
                      ? b.subtract(1.0, input)
                      : gate_of(b, layer, before_activation(1, options.forget_peephole, last[1]));
  Value* kept = b.multiply(forget, last[1]);
  Value* added = b.multiply(input, candidate_of(b, layer, before_activation(2, nullptr, nullptr)));
  Value* cell = clip_symmetric(b, b.add(kept, added), options.cell_clip);
  Value* output = gate_of(b, layer, before_activation(3, options.output_peephole, cell));
  Value* hidden = b.multiply(output, activate(b, options.output_activation, Function::tanh, cell));
  if (options.projection != nullptr) {
    hidden = add_if_any(b, b.matmul(hidden, options.projection), options.projection_bias);
    hidden = clip_symmetric(b, hidden, options.projection_clip);
  }
  return {hidden, cell};
}

States gru_step(Builder& b, const RecurrentLayer& layer, const GruOptions& options, Value* projected,
                Value* hidden) {
  const auto inputs = split_evenly(b, projected, 1, 3);
  const auto weights = split_evenly(b, layer.recurrent_weights, 1, 3);
  Value* update = gate_of(b, layer, b.add(inputs[0], b.matmul(hidden, weights[0])));
  Value* reset = gate_of(b, layer, b.add(inputs[1], b.matmul(hidden, weights[1])));
  Value* recalled = b.matmul(options.reset_first ? b.multiply(reset, hidden) : hidden, weights[2]);
  recalled = add_if_any(b, recalled, options.candidate_bias);
  if (!options.reset_first) {
    recalled = b.multiply(reset, recalled);
  }
  Value* candidate = candidate_of(b, layer, b.add(inputs[2], recalled));
  return {b.add(candidate, b.multiply(update, b.subtract(hidden, candidate)))};
}

}  // namespace

RecurrentResult lstm(Builder& b, const RecurrentLayer& layer, const LstmOptions& options) {
  Value* projected = project_input(b, layer, options.norm_scale == nullptr ? layer.bias : nullptr);
  Value* hidden = initial_hidden(b, layer);
  Value* cell = initial_state(b, layer, options.initial_cell, floor_div(size_at(projected, 2), Dim(4)));
  if (is_plain(layer) && is_plain(options)) {
    return result_of(
        b.emit_all(op::Recurrent{op::Cell::lstm, layer.reverse, static_cast<float>(options.cell_clip)},
                   {projected, layer.recurrent_weights, hidden, cell}));
  }
  return loop_over_time(b, layer, projected, {hidden, cell},
                        [&](Builder& inner, Value* x, const States& last) {
                          return lstm_step(inner, layer, options, x, last);
                        });
}

RecurrentResult gru(Builder& b, const RecurrentLayer& layer, const GruOptions& options) {
  Value* projected = project_input(b, layer, layer.bias);
  Value* hidden = initial_hidden(b, layer);
  if (is_plain(layer)) {
    Value* bias = options.candidate_bias != nullptr ? options.candidate_bias
                                                    : b.filled(0, hidden->dtype, {size_at(hidden, 1)});
    const op::Cell cell = options.reset_first ? op::Cell::gru_reset_first : op::Cell::gru;
    return result_of(
        b.emit_all(op::Recurrent{cell, layer.reverse}, {projected, layer.recurrent_weights, hidden, bias}));
  }
  return loop_over_time(b, layer, projected, {hidden}, [&](Builder& inner, Value* x, const States& last) {
    return gru_step(inner, layer, options, x, last[0]);
  });
}

RecurrentResult simple_rnn(Builder& b, const RecurrentLayer& layer) {
  Value* projected = project_input(b, layer, layer.bias);
  const auto step = [&](Builder& inner, Value* x, const States& last) {
    return States{candidate_of(inner, layer, inner.add(x, inner.matmul(last[0], layer.recurrent_weights)))};
  };
  return loop_over_time(b, layer, projected, {initial_hidden(b, layer)}, step);
}

}  // namespace strop::compose
