// The machine's limits, measured with the kernels and the threads that networks run on.

#include <algorithm>
#include <limits>

#include "base/stopwatch.h"
#include "cpu/backend.h"
#include "cpu/kernels/narrow.h"
#include "cpu/machine.h"
#include "cpu/schedule.h"

namespace strop::cpu {
namespace {

/// The least time, in so many runs, in which every thread gets through one task.
double best_time(Step step, int runs) {
  const int threads = static_cast<int>(step.tasks);
  std::vector<PreparedLayer> layers(1);
  layers[0].steps.push_back(std::move(step));
  const std::unique_ptr<Plan> plan = schedule(std::move(layers), {}, threads);
  Workspace workspace;
  const std::unique_ptr<Execution> execution = plan->new_execution(workspace);
  double best = std::numeric_limits<double>::infinity();
  for (int run = 0; run < runs; ++run) {
    const Stopwatch stopwatch;
    execution->run({}, {}, {});
    best = std::min(best, stopwatch.seconds());
  }
  return best;
}

/// Plain multiply-adds, on operands that fit the first-level cache.
double measure_flops(const Machine& machine, Precision precision) {
  constexpr std::int64_t kDepth = 96;
  constexpr int kRepeats = 1000;
  constexpr int kRuns = 64;  // many short ones, so that some are undisturbed on a busy machine
  const ProductKernels& family = kernels<ProductKernels>(machine.isa);
  const std::int64_t rows = 4 * family.tile_rows;
  const std::int64_t columns = family.panel_vectors * machine.lanes();
  const Tensor operand = Tensor::zeros(DType::f32, {kDepth, columns});
  const float* zeros = operand.values<float>().data();
  const bool in_bf16 = precision == Precision::bf16 && has_bf16_dots(machine.isa);
  const bool in_int16 = precision == Precision::bf16 && !in_bf16 && has_int16_dots(machine.isa);
  const auto run = [&](std::int64_t /*task*/, const Frame& frame) {
    const Segment all = {0, kDepth};
    const Product product = {.rows = rows,
                             .columns = columns,
                             .a = zeros,
                             .segments = &all,
                             .segment_count = 1,
                             .b = zeros,
                             .b_stride = columns,
                             .c = reinterpret_cast<float*>(frame.scratch),
                             .c_stride = columns};
    for (int repeat = 0; repeat < kRepeats; ++repeat) {
      if (in_int16) {
        kernels<Int16Kernels>(machine.isa).multiply({product});
      } else {
        (in_bf16 ? kernels<Bf16Kernels>(machine.isa).multiply : family.multiply)(product);
      }
    }
  };
  const std::int64_t terms = in_bf16 || in_int16 ? 2 * kDepth : kDepth;
  const double flops = 2.0 * kRepeats * static_cast<double>(machine.threads * rows * columns * terms);
  return flops / best_time({machine.threads, run, rows * columns * sizeof(float)}, kRuns);
}

/// A sum of the rows of a matrix that is far larger than any cache.
double measure_bandwidth(const Machine& machine) {
  constexpr std::int64_t kColumns = 4096;
  constexpr int kRuns = 8;
  const Range all = {0, std::max(16384, 512 * machine.threads)};
  const Tensor matrix = Tensor::zeros(DType::f32, {all.size(), kColumns});
  const std::vector<float> ones(all.size(), 1);
  std::vector<const float*> rows;
  for (std::int64_t row = 0; row < all.size(); ++row) {
    rows.push_back(matrix.values<float>().data() + row * kColumns);
  }
  const auto run = [&](std::int64_t task, const Frame& frame) {
    const Range share = all.piece(task, machine.threads);
    auto* sums = reinterpret_cast<float*>(frame.scratch);
    std::fill_n(sums, kColumns, 0.0F);
    kernels<ProductKernels>(machine.isa)
        .add_rows({&rows[share.begin], ones.data(), share.size(), kColumns, sums});
  };
  return static_cast<double>(matrix.byte_size()) /
         best_time({machine.threads, run, kColumns * sizeof(float)}, kRuns);
}

}  // namespace

Roofline measure_roofline(int threads, Precision precision) {
  const Machine machine = Machine::local(threads);
  return {measure_flops(machine, precision), measure_bandwidth(machine)};
}

}  // namespace strop::cpu
