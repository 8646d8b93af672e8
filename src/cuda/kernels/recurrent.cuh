#pragma once

// LSTM and GRU layers, in float32. A block takes one sequence through all its steps, with its state in
// shared memory.
//
// Config: Inputs and States, with a row for each step of each sequence; Weights, with one for each unit;
// FirstHidden, LastHidden; Extra, which is an LSTM's first cell state or a GRU's bias; LastCell; kCell,
// kSteps, kBatch, kUnits, kReverse and kClip.

#include "functions.cuh"
#include "view.cuh"

/// As op::Cell.
enum class Cell { lstm, gru, gru_reset_first };

template <class Config>
class Recurrence {
  static constexpr int kUnits = Config::kUnits;
  static constexpr bool kIsLstm = Config::kCell == Cell::lstm;
  static constexpr int kColumns = (kIsLstm ? 4 : 3) * kUnits;

 public:
  explicit Recurrence(const Arguments& arguments) : arguments_(arguments) {}

  __forceinline__ void run() {
    await_inputs();
    for_each(0, kUnits, [&](int unit) {
      hidden()[unit] = element<typename Config::FirstHidden>(blockIdx.x, unit);
      extra()[unit] = element<typename Config::Extra>(kIsLstm ? blockIdx.x : 0, unit);
    });
    for (int step = 0; step < Config::kSteps; ++step) {
      advance((Config::kReverse ? Config::kSteps - 1 - step : step) * Config::kBatch + blockIdx.x);
    }
    for_each(0, kUnits, [&](int unit) {
      Config::LastHidden::store(arguments_, blockIdx.x, unit, Vector<float, 1>{hidden()[unit]});
      if constexpr (kIsLstm) {
        Config::LastCell::store(arguments_, blockIdx.x, unit, Vector<float, 1>{extra()[unit]});
      }
    });
  }

 private:
  static float* hidden() { return reinterpret_cast<float*>(shared_memory); }
  static float* extra() { return hidden() + kUnits; }
  static float* gated() { return extra() + kUnits; }
  static float* products() { return gated() + kUnits; }

  /// Shares the range among the threads, and waits for them all.
  template <class Visit>
  __forceinline__ static void for_each(int begin, int end, const Visit& visit) {
    for (int index = begin + threadIdx.x; index < end; index += Config::kThreads) {
      visit(index);
    }
    __syncthreads();
  }

  template <class From>
  float element(unsigned row, unsigned column) const {
    return From::template load<1>(arguments_, row, column)[0];
  }

  __forceinline__ void multiply(const float* state, int first_column, int end_column) const {
    for_each(first_column, end_column, [&](int column) {
      float sum = 0;
#pragma unroll 16
      for (int unit = 0; unit < kUnits; ++unit) {
        sum += state[unit] * element<typename Config::Weights>(unit, column);
      }
      products()[column] = sum;
    });
  }

  __forceinline__ void advance(unsigned row) const {
    const auto input = [&](int gate, int unit) {
      return element<typename Config::Inputs>(row, gate * kUnits + unit);
    };
    const auto product = [&](int gate, int unit) { return products()[gate * kUnits + unit]; };
    const auto opening = [&](int gate, int unit) {
      return function::sigmoid(input(gate, unit) + product(gate, unit));
    };

    if constexpr (Config::kCell == Cell::gru_reset_first) {
      multiply(hidden(), 0, 2 * kUnits);
      for_each(0, kUnits, [&](int unit) { gated()[unit] = opening(1, unit) * hidden()[unit]; });
      multiply(gated(), 2 * kUnits, kColumns);
    } else {
      multiply(hidden(), 0, kColumns);
    }
    for_each(0, kUnits, [&](int unit) {
      float& state = hidden()[unit];
      if constexpr (kIsLstm) {
        float& cell = extra()[unit];
        cell = opening(1, unit) * cell + opening(0, unit) * tanhf(input(2, unit) + product(2, unit));
        cell = Config::kClip > 0 ? function::clamp(cell, -Config::kClip, Config::kClip) : cell;
        state = opening(3, unit) * tanhf(cell);
      } else {
        const float reset = Config::kCell == Cell::gru ? opening(1, unit) : 1;
        const float update = opening(0, unit);
        state = (1 - update) * tanhf(input(2, unit) + reset * (product(2, unit) + extra()[unit])) +
                update * state;
      }
      Config::States::store(arguments_, row, unit, Vector<float, 1>{state});
    });
  }

  const Arguments& arguments_;
};

template <class Config>
void recurrent(const Arguments& arguments) {
  Recurrence<Config>(arguments).run();
}
