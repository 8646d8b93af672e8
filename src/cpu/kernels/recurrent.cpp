#include "cpu/kernels/recurrent.h"

#include "cpu/kernels/math.h"
#include "cpu/kernels/widened_weights.h"

namespace strop::cpu::HWY_NAMESPACE {
namespace {

/// The sequences that share each load of the weights.
constexpr int kSequencesInTile = kRegisters == 32 ? 6 : 2;

/// A vector of one sequence's units.
template <class Lanes>
struct Units {
  const CellUpdate& update;
  std::int64_t sequence;
  std::int64_t first;
  Lanes lanes;

  HWY_INLINE float* in(StateRows rows) const { return rows.data + sequence * rows.stride + first; }
  HWY_INLINE Vector load(StateRows rows) const { return lanes.load(in(rows)); }
  HWY_INLINE void store(Vector v, StateRows rows) const { lanes.store(v, in(rows)); }
  HWY_INLINE Vector projected(int gate) const {
    return lanes.load(in(update.projected) + gate * update.units);
  }

  HWY_INLINE void mix(Vector update_gate, Vector candidate) const {
    store(hn::MulAdd(update_gate, load(update.hidden) - candidate, candidate), update.next_hidden);
  }
};

// A cell multiplies a state by kGates of its kAllGates weights, from kFirstGate on, and finishes the sums.

struct Lstm {
  static constexpr int kAllGates = 4, kFirstGate = 0, kGates = 4;
  static constexpr auto kState = &CellUpdate::hidden;

  template <class At>
  static HWY_INLINE void finish(const Vector* sums, const At& at) {
    const auto gate = [&](int index) { return sums[index] + at.projected(index); };
    Vector cell = hn::MulAdd(sigmoid(gate(1)), at.load(at.update.extra), sigmoid(gate(0)) * tanh(gate(2)));
    if (const float clip = at.update.cell_clip; clip > 0) {
      cell = clamp(cell, splat(-clip), splat(clip));
    }
    const Vector hidden = sigmoid(gate(3)) * tanh(cell);
    at.store(cell, at.update.kept);
    at.store(hidden, at.update.next_hidden);
  }
};

struct Gru {
  static constexpr int kAllGates = 3, kFirstGate = 0, kGates = 3;
  static constexpr auto kState = &CellUpdate::hidden;

  template <class At>
  static HWY_INLINE void finish(const Vector* sums, const At& at) {
    const Vector reset = sigmoid(sums[1] + at.projected(1));
    at.mix(sigmoid(sums[0] + at.projected(0)),
           tanh(hn::MulAdd(reset, sums[2] + at.load(at.update.extra), at.projected(2))));
  }
};

struct Reset {
  static constexpr int kAllGates = 3, kFirstGate = 0, kGates = 2;
  static constexpr auto kState = &CellUpdate::hidden;

  template <class At>
  static HWY_INLINE void finish(const Vector* sums, const At& at) {
    at.store(sigmoid(sums[1] + at.projected(1)) * at.load(at.update.hidden), at.update.kept);
    at.store(sigmoid(sums[0] + at.projected(0)), at.update.next_hidden);
  }
};

struct UpdateAfterReset {
  static constexpr int kAllGates = 3, kFirstGate = 2, kGates = 1;
  static constexpr auto kState = &CellUpdate::kept;

  template <class At>
  static HWY_INLINE void finish(const Vector* sums, const At& at) {
    at.mix(at.load(at.update.next_hidden), tanh(sums[0] + at.load(at.update.extra) + at.projected(2)));
  }
};

/// Where there are too few sequences to keep the multipliers busy, each sum is taken in several chains.
/// Inlined, the sums would lose their registers to the constants of the gates.
template <class Cell, int kSequences, class Weights>
HWY_NOINLINE HWY_FLATTEN void multiply_state_by(const CellUpdate& update, std::int64_t vector,
                                                std::int64_t sequence, Vector (*results)[Cell::kGates]) {
  constexpr int kChains = kSequences * Cell::kGates >= 6 ? 1 : kSequences * Cell::kGates == 1 ? 4 : 2;
  const StateRows state = update.*Cell::kState;
  const float* values = state.data + sequence * state.stride;
  const float* weights =
      update.weights + (vector * update.units * Cell::kAllGates + Cell::kFirstGate) * Weights::kWordsInVector;
  Vector sums[kChains][kSequences][Cell::kGates];
  const auto for_each_sum = [&](const auto& body) {
    unroll<kSequences>([&](auto row) { unroll<Cell::kGates>([&](auto gate) { body(row, gate); }); });
  };
  const auto add_unit = [&](auto chain, std::int64_t unit) {
    for_each_sum([&](auto row, auto gate) {
      const Vector weight =
          Weights::load_weights(weights + (unit * Cell::kAllGates + gate) * Weights::kWordsInVector);
      sums[chain][row][gate] =
          hn::MulAdd(splat(values[row * state.stride + unit]), weight, sums[chain][row][gate]);
    });
  };
  unroll<kChains>(
      [&](auto chain) { for_each_sum([&](auto row, auto gate) { sums[chain][row][gate] = zero(); }); });
  std::int64_t unit = 0;
  for (; unit + kChains <= update.units; unit += kChains) {
    unroll<kChains>([&](auto chain) { add_unit(chain, unit + chain); });
  }
  for (; unit < update.units; ++unit) {
    add_unit(std::integral_constant<int, 0>(), unit);
  }
  for_each_sum([&](auto row, auto gate) {
    unroll<kChains - 1>([&](auto chain) { sums[0][row][gate] += sums[chain + 1][row][gate]; });
    results[row][gate] = sums[0][row][gate];
  });
}

template <class Cell, int kSequences>
HWY_INLINE void multiply_state(const CellUpdate& update, std::int64_t vector, std::int64_t sequence,
                               Vector (*results)[Cell::kGates]) {
  if (update.stored == Precision::fp32) {
    multiply_state_by<Cell, kSequences, FloatArithmetic>(update, vector, sequence, results);
  } else if (update.stored == Precision::bf16) {
    multiply_state_by<Cell, kSequences, WidenedWeights<hwy::bfloat16_t>>(update, vector, sequence, results);
  } else {
    multiply_state_by<Cell, kSequences, WidenedWeights<hwy::float16_t>>(update, vector, sequence, results);
  }
}

template <class Cell>
HWY_FLATTEN void update_cells(const CellUpdate& update) {
  for (std::int64_t i = update.first_vector; i < update.end_vector; ++i) {
    const std::int64_t vector = update.backwards ? update.first_vector + update.end_vector - 1 - i : i;
    const std::int64_t first = vector * kLanes;
    for (std::int64_t sequence = 0; sequence < update.batch;) {
      Vector sums[kSequencesInTile][Cell::kGates];
      int count = kSequencesInTile;
      if (update.batch - sequence >= kSequencesInTile) {
        multiply_state<Cell, kSequencesInTile>(update, vector, sequence, sums);
      } else if (update.batch - sequence >= 2) {
        count = 2;
        multiply_state<Cell, 2>(update, vector, sequence, sums);
      } else {
        count = 1;
        multiply_state<Cell, 1>(update, vector, sequence, sums);
      }
      for (int row = 0; row < count; ++row, ++sequence) {
        if (first + kLanes <= update.units) {
          Cell::finish(sums[row], Units<AllLanes>{update, sequence, first, {}});
        } else {
          Cell::finish(sums[row],
                       Units<FirstLanes>{update, sequence, first, FirstLanes(update.units - first)});
        }
      }
    }
  }
}

constexpr RecurrentKernels kRecurrentKernels = {update_cells<Lstm>, update_cells<Gru>, update_cells<Reset>,
                                                update_cells<UpdateAfterReset>};

}  // namespace
}  // namespace strop::cpu::HWY_NAMESPACE

namespace strop::cpu {

template <Isa>
const RecurrentKernels& RecurrentKernels::table() {
  return HWY_NAMESPACE::kRecurrentKernels;
}
template const RecurrentKernels& RecurrentKernels::table<HWY_NAMESPACE::kIsa>();

}  // namespace strop::cpu
