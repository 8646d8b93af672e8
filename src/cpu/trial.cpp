#include "cpu/trial.h"

#include <algorithm>
#include <chrono>
#include <random>

#include "base/memory.h"
#include "cpu/planner.h"

namespace strop::cpu {
namespace {

/// Positive, so that any epilogue is defined on it, and two fifths zeros, as after a ReLU.
Tensor noise(const Shape& shape, unsigned seed) {
  Tensor tensor(DType::f32, shape);
  std::minstd_rand random(seed + 1);
  std::uniform_real_distribution<float> distribution(-0.7F, 1.0F);
  const std::span<float> values = tensor.values<float>();
  constexpr std::size_t kPeriod = 16381;
  for (std::size_t i = 0; i < values.size(); ++i) {
    values[i] = i < kPeriod ? std::max(distribution(random), 0.0F) : values[i - kPeriod];
  }
  return tensor;
}

/// Drops the bytes from every cache.
#if defined(__x86_64__)
[[gnu::target("clflushopt")]] void evict(std::span<const std::byte> bytes) {
  static const bool has_unordered_flush =
      __builtin_cpu_supports("avx512f") || __builtin_cpu_is("amdfam17h") || __builtin_cpu_is("amdfam19h");
  for (std::size_t i = 0; i < bytes.size(); i += kCacheLine) {
    if (has_unordered_flush) {
      __builtin_ia32_clflushopt(&bytes[i]);
    } else {
      __builtin_ia32_clflush(&bytes[i]);
    }
  }
  __builtin_ia32_mfence();
}
#else
void evict(std::span<const std::byte> bytes) {
  for (std::size_t i = 0; i < bytes.size(); i += kCacheLine) {
    asm volatile("dc civac, %0" : : "r"(&bytes[i]) : "memory");
  }
  asm volatile("dsb ish" : : : "memory");
}
#endif

/// A layer that leaves each core's own caches as the layer before would: with its share of the inputs in them
/// and, unless the whole model fits, nothing else.
PreparedLayer preceding_layer(const Job& job) {
  const Machine& machine = job.machine;
  const bool model_fits = job.model_bytes < static_cast<double>(machine.l2_bytes) / 4;
  const std::int64_t bytes = model_fits ? 0 : machine.l2_bytes * 3 / 2;
  const auto run = [bytes, threads = machine.threads, input = job.inputs[0]](std::int64_t task,
                                                                             const Frame& frame) {
    for (std::int64_t i = 0; i < bytes; i += kCacheLine) {
      frame.scratch[bytes - 1 - i] = std::byte{0};
    }
    const Range share = Range{0, element_count(input.shape)}.piece(task, threads);
    for (std::int64_t i = share.begin; i < share.end; i += kFloatsPerLine) {
      [[maybe_unused]] const volatile float value = frame.at(input)[i];
    }
  };
  return {
      .steps = {{.tasks = machine.threads, .run = run, .scratch_bytes = static_cast<std::size_t>(bytes)}}};
}

class LayerTrial final : public Trial {
 public:
  LayerTrial(const Problem& problem, const Tactic& tactic) {
    const Machine& machine = problem.machine;
    std::vector<Buffer> buffers;
    WeightStore store;
    Job job(problem, buffers, store);
    const auto add_buffer = [&](const Tensor& tensor) {
      buffers.push_back({Buffer::Kind::constant, tensor.byte_size(), tensor});
      return Layout::dense(static_cast<int>(buffers.size()) - 1, tensor.shape());
    };
    for (const Value* input : problem.node.inputs) {
      job.inputs.push_back(
          add_buffer(input->constant ? *input->constant : noise(to_shape(input->shape), buffers.size())));
    }
    for (const Value* output : problem.node.outputs) {
      results_.push_back(Tensor::zeros(output->dtype, to_shape(output->shape)));
      job.outputs.push_back(add_buffer(results_.back()));
    }

    // The preceding layer also has the workers awake by the time that the timed one starts.
    std::vector<PreparedLayer> layers;
    layers.push_back(preceding_layer(job));
    layers.push_back(prepare_layer(tactic, job));
    layers.front().use.writes = layers.back().use.reads;  // so that one waits for the other
    if (problem.model_bytes > static_cast<double>(machine.l3_bytes) / 2) {
      // Weights that dwarf the cache are cold without help.
      std::ranges::copy_if(
          layers.back().weights, std::back_inserter(cold_weights_),
          [&](const Bytes& weights) { return std::ssize(weights.span) < 2 * machine.l3_bytes; });
    }
    plan_ = schedule(std::move(layers), std::move(buffers), machine.threads);
    Workspace workspace;
    execution_ = plan_->new_execution(workspace);
  }

  double time() override {
    for (const Bytes& weights : cold_weights_) {
      evict(weights.span);
    }
    std::array<LayerTime, 2> times;
    execution_->run({}, {}, times);
    return times[1].end - times[1].begin;
  }

  std::span<const float> result() const override { return results_.front().values<const float>(); }

 private:
  std::vector<Tensor> results_;
  std::vector<Bytes> cold_weights_;
  std::unique_ptr<Plan> plan_;
  std::unique_ptr<Execution> execution_;
};

}  // namespace

std::unique_ptr<Trial> make_trial(const Problem& problem, const Tactic& tactic) {
  return std::make_unique<LayerTrial>(problem, tactic);
}

}  // namespace strop::cpu
