#include "cpu/kernels/recurrent.h"

#include <fmt/core.h>

#include <algorithm>
#include <memory>

#include "base/arithmetic.h"
#include "cpu/kernels/copy.h"
#include "cpu/tactics/method.h"
#include "cpu/tactics/table.h"
#include "cpu/tactics/tasks.h"
#include "cpu/tactics/walk.h"
#include "cpu/tactics/weight_format.h"
#include "graph/query.h"

namespace strop::cpu {
namespace {

/// The sizes of a cell's weights, and their packing for CellUpdate.
struct CellWeights {
  std::int64_t units;
  std::int64_t gates;
  std::int64_t lanes;

  static CellWeights of(const Problem& problem) {
    return {problem.input_shape(1)[0], gate_count(problem.node.as<op::Recurrent>()->cell),
            problem.machine.lanes()};
  }

  std::int64_t vectors() const { return ceil_div(units, lanes); }
  std::int64_t floats() const { return vectors() * units * gates * lanes; }

  void pack(const float* weights, std::int64_t stride, float* packed) const {
    for (std::int64_t first = 0; first < units; first += lanes) {
      const std::int64_t count = std::min(lanes, units - first);
      for (std::int64_t row = 0; row < units; ++row) {
        for (std::int64_t gate = 0; gate < gates; ++gate) {
          packed = std::copy_n(weights + row * stride + gate * units + first, count, packed);
          packed = std::fill_n(packed, lanes - count, 0.0F);
        }
      }
    }
  }
};

/// A recurrent layer as a list of stages, each of which needs all units of the one before: its time steps or,
/// for a cell that resets first, their halves.
class Recurrence {
 public:
  /// Adds the step that packs the weights, where they are not constant.
  Recurrence(Job& job, Precision stored)
      : op_(*job.node.as<op::Recurrent>()),
        sizes_(CellWeights::of(job)),
        stored_(stored),
        copies_(kernels<CopyKernels>(job.machine.isa)),
        projected_(job.inputs[0]),
        first_hidden_(job.inputs[2]),
        first_extra_(broadcast_to(job.inputs[3], first_hidden_.shape)),
        history_(job.outputs[0]),
        last_hidden_(job.outputs[1]),
        kept_(job.outputs.back()) {
    const RecurrentKernels& family = kernels<RecurrentKernels>(job.machine.isa);
    if (op_.cell == op::Cell::gru_reset_first) {
      halves_ = {family.reset, family.update_after_reset};
      kept_ = job.temporary(first_hidden_.shape);
    } else {
      halves_ = {op_.cell == op::Cell::lstm ? family.lstm : family.gru};
    }
    const Value& weights = *job.node.inputs[1];
    if (weights.constant && !weights.specialized) {
      const WeightFormat format(stored, job.machine.isa);
      const auto fill = [&](float* to) {
        sizes_.pack(weights.constant->values<const float>().data(), sizes_.gates * sizes_.units, to);
      };
      packed_ =
          job.pack(format.qualify(fmt::format("cell {}", sizes_.lanes)), format.words_for(sizes_.floats()),
                   [&](float* packed) { format.store(sizes_.floats(), fill, packed); });
      return;
    }
    repacked_ = job.temporary({sizes_.floats()});
    job.steps.push_back(
        {.run = [sizes = sizes_, from = job.inputs[1], to = repacked_](std::int64_t, const Frame& frame) {
          sizes.pack(frame.at(from), from.strides[0], frame.at(to));
        }});
  }

  const CellWeights& sizes() const { return sizes_; }
  std::int64_t batch() const { return history_.shape[1]; }
  std::int64_t stages() const { return history_.shape[0] * std::ssize(halves_); }

  void run(Range stages, Range sequences, Range vectors, const Frame& frame) const {
    const auto rows = [&](const Layout& layout) {
      const std::int64_t stride = layout.strides[layout.rank() - 2];
      return StateRows{frame.at(layout) + sequences.begin * stride, stride};
    };
    const auto rows_at = [&](const Layout& layout, std::int64_t step) {
      StateRows result = rows(layout);
      result.data += (op_.reverse ? layout.shape[0] - 1 - step : step) * layout.strides[0];
      return result;
    };
    CellUpdate update = {sequences.size(), sizes_.units, vectors.begin, vectors.end};
    update.weights = packed_ != nullptr ? packed_ : frame.at(repacked_);
    update.stored = stored_;
    update.cell_clip = op_.cell_clip;
    update.kept = rows(kept_);
    for (std::int64_t stage = stages.begin; stage < stages.end; ++stage) {
      const std::int64_t step = halves_.size() == 1 ? stage : stage / 2;
      update.backwards = stage % 2 == 1;
      update.projected = rows_at(projected_, step);
      update.hidden = step == 0 ? rows(first_hidden_) : rows_at(history_, step - 1);
      update.extra = step > 0 && op_.cell == op::Cell::lstm ? update.kept : rows(first_extra_);
      update.next_hidden = rows_at(history_, step);
      halves_[stage - step * std::ssize(halves_)](update);
    }
    if (stages.end == this->stages()) {
      const Range units = Items{sizes_.units, sizes_.lanes}.in(vectors);
      const StateRows last = rows(last_hidden_);
      copies_.copy({{units.size(), 1, 1}, {sequences.size(), update.next_hidden.stride, last.stride}},
                   update.next_hidden.data + units.begin, last.data + units.begin);
    }
  }

 private:
  op::Recurrent op_;
  CellWeights sizes_;
  Precision stored_;
  const CopyKernels& copies_;
  std::vector<void (*)(const CellUpdate&)> halves_;
  const float* packed_ = nullptr;
  Layout repacked_;
  Layout projected_;
  Layout first_hidden_;
  Layout first_extra_;
  Layout history_;
  Layout last_hidden_;
  Layout kept_;
};

/// The time of one time step on one thread.
double cell_seconds(const Problem& problem, Method method) {
  const Machine& machine = problem.machine;
  const CellWeights sizes = CellWeights::of(problem);
  const std::int64_t sequences = problem.output_shape()[1];
  const auto bytes = static_cast<double>(sizes.floats() * weight_bytes(method));
  const double widening = method == Method::panels ? 0 : 0.5;
  return std::max(machine.seconds_for(static_cast<double>(sizes.floats()) *
                                      (static_cast<double>(sequences) + widening)),
                  machine.seconds_to_stream(bytes, bytes)) +
         Machine::seconds_for_vectors(80.0 * static_cast<double>(sequences * sizes.vectors()));
}

std::optional<Cost> assess_recurrent(const Problem& problem, Method method) {
  const std::optional<Cost> cost = assess_floats<op::Recurrent>(problem);
  if (!cost || method == Method::panels) {
    return cost;
  }
  const Value& weights = *problem.node.inputs[1];
  if (!weights.constant || weights.specialized) {
    return std::nullopt;
  }
  return Cost{cost->seconds * cell_seconds(problem, method) / cell_seconds(problem, Method::panels)};
}

void prepare_recurrent(Job& job, Method method) {
  const Machine& machine = job.machine;
  const auto layer = std::make_shared<const Recurrence>(job, precision_of(method));
  const Range stages = {0, layer->stages()};
  const Range sequences = {0, layer->batch()};
  const Range vectors = {0, layer->sizes().vectors()};
  const std::int64_t bytes = layer->sizes().floats() * weight_bytes(method);
  const double step_seconds = cell_seconds(job, method);

  // Sequences need never wait for each other. Sharing the units instead costs a wait at every stage, but
  // divides the weights between the threads' caches.
  const bool shares_units = machine.task_count(step_seconds, vectors.size()) > 1 &&
                            (sequences.size() < 4 * machine.threads || 2 * bytes > machine.l2_bytes);
  if (!shares_units) {
    const auto body = [=](Range share, const Frame& frame) { layer->run(stages, share, vectors, frame); };
    const std::int64_t granule = ceil_div(sequences.size(), machine.threads);
    job.steps.push_back(shared_step(machine, step_seconds * static_cast<double>(job.outputs[0].shape[0]),
                                    {sequences.size(), granule}, body));
    return;
  }
  for (std::int64_t stage = 0; stage < stages.end; ++stage) {
    const auto body = [=](Range share, const Frame& frame) {
      layer->run({stage, stage + 1}, sequences, share, frame);
    };
    job.steps.push_back(shared_step(machine, step_seconds,
                                    {vectors.size(), ceil_div(vectors.size(), machine.threads)}, body));
  }
}

}  // namespace

void add_recurrent_tactics(std::vector<Tactic>& table) {
  for (const Method method : kWeightFormats) {
    table.push_back(tactic_by(method, "recurrent", assess_recurrent, prepare_recurrent));
    table.back().access = Access::rows;
  }
}

}  // namespace strop::cpu
