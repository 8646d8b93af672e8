#pragma once

// Recurrent layers. The input's product is hoisted out of the recurrence. A plain LSTM or GRU becomes
// op::Recurrent, and every other variant a loop.

#include <cstdint>
#include <functional>

#include "graph/builder.h"

namespace strop::compose {

/// An empty one means the usual function for its place.
using Activation = std::function<Value*(Builder&, Value*)>;

/// One direction of a layer with T steps, B sequences, I inputs and H units. Gates lie side by side, in the
/// order of op::Cell. Only the first three values are required.
struct RecurrentLayer {
  Value* input = nullptr;              ///< [T, B, I]
  Value* input_weights = nullptr;      ///< [I, gates * H]
  Value* recurrent_weights = nullptr;  ///< [size of the hidden state, gates * H]
  Value* bias = nullptr;               ///< [gates * H]
  Value* initial_hidden = nullptr;     ///< [B, size of the hidden state]; zeros by default
  /// Integers [B]. Past its length, a sequence keeps its state and gives zeros.
  Value* lengths = nullptr;
  bool reverse = false;
  Activation gate_activation = {};       ///< sigmoid
  Activation candidate_activation = {};  ///< tanh
  double gate_clip = 0;                  ///< bounds what enters those two; 0 means no bound
};

struct LstmOptions {
  Value* initial_cell = nullptr;  ///< [B, H]; zeros by default
  /// Each [H]. The output gate sees the new cell, and the other two the old one.
  Value* input_peephole = nullptr;
  Value* forget_peephole = nullptr;
  Value* output_peephole = nullptr;
  /// [4 * H]. With it, each gate is normalised and then scaled before its bias is added.
  Value* norm_scale = nullptr;
  double norm_epsilon = 0;
  bool forget_from_input = false;     ///< the forget gate is one less the input gate
  double cell_clip = 0;               ///< 0 means no bound
  Activation output_activation = {};  ///< tanh
  Value* projection = nullptr;        ///< [H, size of the hidden state]
  Value* projection_bias = nullptr;
  double projection_clip = 0;  ///< 0 means no bound
};

struct GruOptions {
  bool reset_first = false;         ///< as op::Cell::gru_reset_first
  Value* candidate_bias = nullptr;  ///< [H]: the `bias` of op::Cell's formulas
};

struct RecurrentResult {
  Value* sequence = nullptr;  ///< every hidden state, [T, B, size], in the input's order of time
  Value* hidden = nullptr;    ///< the final one
  Value* cell = nullptr;      ///< an LSTM's final cell
};

RecurrentResult lstm(Builder& b, const RecurrentLayer& layer, const LstmOptions& options);
RecurrentResult gru(Builder& b, const RecurrentLayer& layer, const GruOptions& options);

/// h = candidate_activation(x W + h R + bias)
RecurrentResult simple_rnn(Builder& b, const RecurrentLayer& layer);

}  // namespace strop::compose
