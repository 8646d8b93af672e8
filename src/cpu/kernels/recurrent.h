#pragma once

#include <cstdint>

#include "cpu/isa.h"
#include "plan/precision.h"

namespace strop::cpu {

/// One row for each sequence of a batch.
struct StateRows {
  float* data = nullptr;
  std::int64_t stride = 0;
};

/// One time step of a recurrent cell, for some vectors of its hidden units: the product with the last hidden
/// state and the gates together, without leaving the registers. op::Cell gives the formulas.
struct CellUpdate {
  std::int64_t batch = 0;
  std::int64_t units = 0;
  std::int64_t first_vector = 0;
  std::int64_t end_vector = 0;
  /// Going back and forth in turn, each step starts on the weights that the last one left in the cache.
  bool backwards = false;
  /// [vectors of units, units, gates, lanes], padded with zeros.
  const float* weights = nullptr;
  Precision stored = Precision::fp32;  ///< or bf16 or fp16, with two weights to a word
  float cell_clip = 0;                 ///< as op::Recurrent's
  StateRows projected;
  StateRows hidden;
  StateRows extra;  ///< an LSTM's last cell state, or a GRU's bias with a stride of zero
  StateRows next_hidden;
  StateRows kept;  ///< an LSTM's next cell state, which may be `extra`; or else the hidden state after reset
};

struct RecurrentKernels {
  void (*lstm)(const CellUpdate&);
  void (*gru)(const CellUpdate&);
  /// The halves of gru_reset_first. The first leaves the update gate in `next_hidden`, and must have finished
  /// for all units before the second starts.
  void (*reset)(const CellUpdate&);
  void (*update_after_reset)(const CellUpdate&);

  template <Isa>
  static const RecurrentKernels& table();
};

}  // namespace strop::cpu
